-- Every 2 seconds, the auctions that had the most bids in the last 10.
WITH tally AS (
  SELECT window_start, window_end, auction, COUNT(*) AS bids
  FROM HOP(bid, dateTime, INTERVAL '2' SECOND, INTERVAL '10' SECOND)
  GROUP BY window_start, window_end, auction
), busiest AS (
  SELECT window_start, window_end, MAX(bids) AS bids FROM tally GROUP BY window_start, window_end
)
SELECT t.window_end, t.auction, t.bids
FROM tally t JOIN busiest b
  ON t.window_start = b.window_start AND t.window_end = b.window_end AND t.bids = b.bids;
