-- Keeps a turn's copy, unless the turn was deleted. One that is new gets `place`, or with 0 the last.
local names, session, turn = unpack(KEYS)
local number, name, place, caller, id, time, events = unpack(ARGV)
local known = redis.call('ZSCORE', session, number)
if known and tonumber(known) < 0 then
  return
end
redis.call('HSET', turn, 'caller', caller, 'session', name, 'id', id, 'time', time, 'events', events)
redis.call('SADD', names, name)
if not known then
  local last = redis.call('ZRANGE', session, -1, -1, 'WITHSCORES')[2] or 0
  redis.call('ZADD', session, place ~= '0' and place or math.max(last + 1, now), number)
end
