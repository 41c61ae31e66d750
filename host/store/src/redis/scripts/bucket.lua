-- Takes one from a bucket of `count` that refills in `span`. Gives the ms to wait, or 0. The key says when it is full.
local count, span = tonumber(ARGV[1]), ARGV[2] * 1000
local full = math.max(tonumber(redis.call('GET', KEYS[1]) or 0), micros) + math.floor(span / count)
if full - micros > span then
  return math.ceil((full - micros - span) / 1000)
end
redis.call('SET', KEYS[1], string.format('%.0f', full), 'PX', ARGV[2])
return 0
