-- The highest bids of each 10 seconds.
WITH highest AS (
  SELECT window_start, window_end, MAX(price) AS price
  FROM TUMBLE(bid, dateTime, INTERVAL '10' SECOND)
  GROUP BY window_start, window_end
)
SELECT b.auction, b.bidder, b.price, b.dateTime, b.extra
FROM TUMBLE(bid, dateTime, INTERVAL '10' SECOND) b JOIN highest h
  ON b.window_start = h.window_start AND b.window_end = h.window_end AND b.price = h.price;
