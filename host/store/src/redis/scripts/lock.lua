-- Takes or renews a lock for `lease` ms, or with 0 releases it. Gives 0 if it is another's.
local token, lease = unpack(ARGV)
if (redis.call('GET', KEYS[1]) or token) ~= token then
  return 0
elseif lease == '0' then
  redis.call('DEL', KEYS[1])
else
  redis.call('SET', KEYS[1], token, 'PX', lease)
end
return 1
