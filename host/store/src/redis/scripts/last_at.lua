-- The last version whose time is at or before the given one, as a list. Times never go back along the history.
local low, high = 0, tonumber(redis.call('HGET', KEYS[1], 'count') or 0)
while low < high do
  local middle = math.floor((low + high) / 2)
  if tonumber(redis.call('HGET', KEYS[1], 't' .. middle)) <= tonumber(ARGV[1]) then
    low = middle + 1
  else
    high = middle
  end
end
return low > 0 and { low - 1 } or {}
