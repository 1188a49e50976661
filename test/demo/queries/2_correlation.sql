-- Correlation. The city implies the region and the time zone, so three filters are really one.
SELECT origin.id, count(*) AS scans
FROM depots origin
JOIN parcels p ON p.origin_id = origin.id
JOIN scans sc ON sc.parcel_id = p.id
JOIN depots via ON via.id = sc.depot_id
WHERE origin.city = 'city 7' AND origin.region = 'region 7' AND origin.time_zone = 'zone 7'
  AND via.city = 'city 12' AND via.region = 'region 12' AND via.time_zone = 'zone 2'
GROUP BY origin.id
