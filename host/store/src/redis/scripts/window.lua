-- Counts a use unless `count` fall in the last `window` ms. Gives the ms to wait, or 0. The list has the newest first.
local count, window = tonumber(ARGV[1]), tonumber(ARGV[2])
local oldest = redis.call('LINDEX', KEYS[1], count - 1)
if oldest and oldest + window > now then
  return math.min(oldest + window - now, window)
end
redis.call('LPUSH', KEYS[1], now)
-- Two for one, so that the list shrinks to the window without any one call doing much.
for _ = 1, 2 do
  if redis.call('LINDEX', KEYS[1], -1) + window <= now then
    redis.call('RPOP', KEYS[1])
  end
end
redis.call('PEXPIRE', KEYS[1], window)
return 0
