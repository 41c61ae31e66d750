local values, expiries = KEYS[1], KEYS[2]
local id, value, lifetime, mark = unpack(ARGV)
local function remove(field)
  redis.call('ZREM', expiries, field)
  return redis.call('HDEL', values, field) == 1
end
if mark ~= '' and not remove(mark) then
  return
end
for _, expired in ipairs(redis.call('ZRANGEBYSCORE', expiries, '-inf', now, 'LIMIT', 0, 100)) do
  remove(expired)
end
redis.call('HSET', values, id, value)
redis.call('ZADD', expiries, now + lifetime, id)
local last = tonumber(redis.call('ZRANGE', expiries, -1, -1, 'WITHSCORES')[2])
redis.call('PEXPIREAT', values, last)
redis.call('PEXPIREAT', expiries, last)
