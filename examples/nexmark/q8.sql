-- People who signed up and opened an auction in the same 10 seconds.
WITH newcomers AS (
  SELECT window_start, window_end, id, name
  FROM TUMBLE(person, dateTime, INTERVAL '10' SECOND)
  GROUP BY window_start, window_end, id, name
), sellers AS (
  SELECT window_start, window_end, seller
  FROM TUMBLE(auction, dateTime, INTERVAL '10' SECOND)
  GROUP BY window_start, window_end, seller
)
SELECT n.id, n.name, n.window_start
FROM newcomers n JOIN sellers s
  ON n.window_start = s.window_start AND n.window_end = s.window_end AND n.id = s.seller;
