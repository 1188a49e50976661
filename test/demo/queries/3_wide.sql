-- Width. PostgreSQL orders eight joined tables at a time, and the only filter is on the eleventh.
SELECT sv.name, s.name, sc.name, r.name, rc.name, origin.city, d.name, base.city, bc.name, c.amount
FROM parcels p
JOIN services sv ON sv.id = p.service_id
JOIN shippers s ON s.id = p.shipper_id
JOIN countries sc ON sc.id = s.country_id
JOIN recipients r ON r.id = p.recipient_id
JOIN countries rc ON rc.id = r.country_id
JOIN depots origin ON origin.id = p.origin_id
LEFT JOIN drivers d ON d.id = p.driver_id
LEFT JOIN depots base ON base.id = d.depot_id
LEFT JOIN countries bc ON bc.id = base.country_id
JOIN claims c ON c.parcel_id = p.id
WHERE c.reason = 'fraud'
