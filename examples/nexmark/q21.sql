-- Each bid's channel id: fixed for the four big channels, and else in the URL.
WITH identified AS (
  SELECT auction, bidder, price, channel,
    CASE LOWER(channel)
      WHEN 'apple' THEN '0'
      WHEN 'google' THEN '1'
      WHEN 'facebook' THEN '2'
      WHEN 'baidu' THEN '3'
      ELSE REGEXP_EXTRACT(url, '&channel_id=([^&]*)', 1)
    END AS channel_id
  FROM bid
)
SELECT * FROM identified WHERE channel_id IS NOT NULL;
