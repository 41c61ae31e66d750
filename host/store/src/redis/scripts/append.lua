-- Empties some versions, deletes some fields and adds versions from `first` on. Gives 0 if that place is taken.
local key, first = KEYS[1], tonumber(ARGV[1])
local emptied, added = unpack(cjson.decode(ARGV[2]))
if tonumber(redis.call('HGET', key, 'count') or 0) ~= first then
  -- It may be this very change, sent again.
  return redis.call('HGET', key, 'v' .. first) == added[1][1] and 1 or 0
end
for _, version in ipairs(emptied) do
  redis.call('HSET', key, 'v' .. version[1], version[2])
  redis.call('UNLINK', key .. ':' .. version[1])
end
for _, field in ipairs(cjson.decode(ARGV[3])) do
  redis.call('HDEL', key, field)
end
local made = {}
for _, version in ipairs(added) do
  local head, body, expires = unpack(version)
  local row = cjson.decode(head)
  redis.call('HSET', key, 'v' .. row.seq, head, 't' .. row.seq, row.time, 'i' .. row.id, row.seq)
  if row.slot ~= cjson.null then
    redis.call('HSET', key, 's' .. row.slot, row.seq)
  end
  for _, maker in ipairs({ row.change, row.run_id }) do
    if maker ~= cjson.null then
      made[maker] = made[maker] or { redis.call('HGET', key, 'c' .. maker) or '' }
      table.insert(made[maker], row.seq)
    end
  end
  if body == '' then
    redis.call('UNLINK', key .. ':' .. row.seq)
  elseif expires == cjson.null then
    redis.call('SET', key .. ':' .. row.seq, body)
  else
    redis.call('SET', key .. ':' .. row.seq, body, 'PXAT', expires)
  end
end
for maker, numbers in pairs(made) do
  redis.call('HSET', key, 'c' .. maker, table.concat(numbers, ' '))
end
redis.call('HSET', key, 'count', first + #added)
return 1
