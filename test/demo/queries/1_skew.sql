-- Skew. Ten shippers in 20,000 look like the place to start, but they sent half of all parcels.
SELECT s.name, count(*) AS scans
FROM shippers s
JOIN parcels p ON p.shipper_id = s.id
JOIN scans sc ON sc.parcel_id = p.id
JOIN recipients r ON r.id = p.recipient_id
WHERE s.contract = 'national' AND r.postcode = 'P42'
GROUP BY s.name
