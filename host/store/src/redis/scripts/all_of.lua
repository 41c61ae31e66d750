-- Every version of an id.
local found, seq = {}, tonumber(redis.call('HGET', KEYS[1], 'i' .. ARGV[1]) or '')
while type(seq) == 'number' do
  table.insert(found, seq)
  local previous = cjson.decode(redis.call('HGET', KEYS[1], 'v' .. seq)).previous
  -- A script that never ends would stop the whole server.
  seq = type(previous) == 'number' and previous < seq and previous
end
return found
