-- Correlation. The region implies the other three, so four filters remove no more than one.
SELECT origin.city, count(*) AS claims, sum(c.amount) AS amount
FROM depots origin
JOIN parcels p ON p.origin_id = origin.id
JOIN claims c ON c.parcel_id = p.id
JOIN drivers d ON d.id = p.driver_id
WHERE origin.region = 'region 2' AND origin.time_zone = 'zone 2'
  AND origin.currency = 'currency 2' AND origin.language = 'language 2'
  AND c.reason = 'lost' AND c.amount > 400
GROUP BY origin.city
