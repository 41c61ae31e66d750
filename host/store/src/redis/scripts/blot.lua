-- Replaces a turn's events, unless it was deleted meanwhile.
if redis.call('EXISTS', KEYS[1]) == 1 then
  redis.call('HSET', KEYS[1], 'events', ARGV[1])
end
