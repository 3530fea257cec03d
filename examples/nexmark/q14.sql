-- Large bids in euros, with the time of day and a count of one letter.
SELECT auction, bidder, price * 0.908 AS euros,
  CASE
    WHEN HOUR(dateTime) BETWEEN 8 AND 18 THEN 'day'
    WHEN HOUR(dateTime) NOT BETWEEN 7 AND 19 THEN 'night'
    ELSE 'twilight'
  END AS time_of_day,
  dateTime, extra,
  LENGTH(extra) - LENGTH(REPLACE(extra, 'c', '')) AS letters_c
FROM bid
WHERE price * 0.908 > 1000000 AND price * 0.908 < 50000000;
