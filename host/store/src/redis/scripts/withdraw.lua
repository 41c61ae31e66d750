-- Gives a turn the score 0, which takes it back, or -1, which deletes it.
local names, session, turn = unpack(KEYS)
local number, name, score = unpack(ARGV)
redis.call('ZADD', session, 'LT', score, number)
if score == '-1' then
  redis.call('UNLINK', turn)
  if redis.call('ZCOUNT', session, 0, '+inf') == 0 then
    redis.call('SREM', names, name)
  end
end
