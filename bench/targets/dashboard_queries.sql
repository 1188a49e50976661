-- The queries of the dashboard target. A blank line ends a statement.

SELECT d_year, sum(ss_net_paid), sum(ss_net_profit)
FROM date_dim, store_sales WHERE d_date_sk = ss_sold_date_sk
GROUP BY d_year ORDER BY d_year

SELECT i.i_category, sum(s.ss_net_paid) AS paid
FROM item i JOIN store_sales s ON s.ss_item_sk = i.i_item_sk
JOIN date_dim d ON d.d_date_sk = s.ss_sold_date_sk
WHERE d.d_year = 2001 GROUP BY 1 ORDER BY paid DESC

SELECT d_moy, avg(ss_quantity), avg(ss_net_paid), count(*)
FROM store_sales, item, date_dim
WHERE ss_item_sk = i_item_sk AND ss_sold_date_sk = d_date_sk
  AND i_category IN ('Books', 'Music') AND d_year BETWEEN 1999 AND 2000
GROUP BY d_moy

SELECT s_store_name, s_state, sum(ss_net_profit)
FROM store_sales JOIN store ON s_store_sk = ss_store_sk JOIN date_dim ON d_date_sk = ss_sold_date_sk
WHERE d_year = 2002 AND d_qoy = 4 GROUP BY s_store_name, s_state

SELECT i_category, round(100 * sum(ss_net_profit) / sum(ss_net_paid), 2) AS margin
FROM store_sales JOIN item ON i_item_sk = ss_item_sk JOIN date_dim ON d_date_sk = ss_sold_date_sk
GROUP BY i_category HAVING sum(ss_quantity) > 1000000

SELECT d_year, d_qoy, i_category, sum(ss_net_paid)
FROM store_sales JOIN item ON i_item_sk = ss_item_sk JOIN date_dim ON d_date_sk = ss_sold_date_sk
WHERE d_year >= 2001 GROUP BY ROLLUP (d_year, d_qoy, i_category)

SELECT d_year, i_category, rank() OVER (PARTITION BY d_year ORDER BY sum(ss_net_paid) DESC)
FROM store_sales JOIN item ON i_item_sk = ss_item_sk JOIN date_dim ON d_date_sk = ss_sold_date_sk
GROUP BY d_year, i_category

WITH yearly AS (
    SELECT d_year, i_category, sum(ss_net_paid) AS paid
    FROM store_sales, item, date_dim WHERE i_item_sk = ss_item_sk AND d_date_sk = ss_sold_date_sk
    GROUP BY d_year, i_category)
SELECT later.d_year, later.i_category, later.paid / earlier.paid AS growth
FROM yearly earlier JOIN yearly later
  ON later.i_category = earlier.i_category AND later.d_year = earlier.d_year + 1

SELECT i_category, sum(CASE WHEN d_year = 2000 THEN ss_net_paid ELSE 0 END) AS before,
       sum(ss_net_paid) FILTER (WHERE d_year = 2001) AS after
FROM store_sales JOIN item ON i_item_sk = ss_item_sk JOIN date_dim ON d_date_sk = ss_sold_date_sk
GROUP BY i_category

SELECT min(ss_sales_price), max(ss_sales_price), count(*)
FROM store_sales JOIN item ON i_item_sk = ss_item_sk JOIN date_dim ON d_date_sk = ss_sold_date_sk
WHERE i_category = 'Jewelry' AND d_moy = 12

SELECT count(*), sum(ss_quantity), sum(ss_net_paid), sum(ss_coupon_amt) FROM store_sales

SELECT d_date, sum(ss_net_paid)
FROM store_sales JOIN date_dim ON d_date_sk = ss_sold_date_sk
WHERE d_date BETWEEN '2002-11-01' AND '2002-12-31' GROUP BY d_date ORDER BY d_date

SELECT d_day_name, sum(ss_quantity), sum(ss_coupon_amt) / sum(ss_net_paid)
FROM date_dim JOIN store_sales ON ss_sold_date_sk = d_date_sk
WHERE d_year = 2000 GROUP BY d_day_name

SELECT ss_sold_date_sk, count(DISTINCT ss_ticket_number) AS tickets
FROM store_sales WHERE ss_store_sk = 4 GROUP BY ss_sold_date_sk ORDER BY tickets DESC, 1 LIMIT 10

SELECT s_store_id, s_city FROM store
WHERE s_store_sk IN (SELECT ss_store_sk FROM store_sales GROUP BY 1 HAVING sum(ss_net_paid) > 7e8)

SELECT d_year, d_moy, sum(ws_net_paid)
FROM web_sales JOIN date_dim ON d_date_sk = ws_sold_date_sk WHERE d_year > 2000 GROUP BY 1, 2

SELECT upper(i_category), sum(ws_net_profit) / sum(ws_quantity)
FROM date_dim JOIN web_sales ON ws_sold_date_sk = d_date_sk JOIN item ON i_item_sk = ws_item_sk
WHERE d_year IN (2000, 2001) GROUP BY 1

SELECT 'store' AS channel, i_category, sum(ss_net_paid)
FROM store_sales, item, date_dim
WHERE i_item_sk = ss_item_sk AND d_date_sk = ss_sold_date_sk AND d_year = 2002 GROUP BY i_category
UNION ALL
SELECT 'web', i_category, sum(ws_net_paid)
FROM web_sales, item, date_dim
WHERE i_item_sk = ws_item_sk AND d_date_sk = ws_sold_date_sk AND d_year = 2002 GROUP BY i_category

SELECT yearid, sum(hr), sum(sb) FROM batting GROUP BY yearid ORDER BY yearid

SELECT t.lgid, round(sum(b.h)::numeric / sum(b.ab), 3)
FROM teams t JOIN batting b USING (yearid, teamid) WHERE yearid >= 1970 GROUP BY t.lgid

SELECT f.franchname, sum(b.hr) AS homers
FROM batting b, teams t, teamsfranchises f
WHERE b.yearid = t.yearid AND b.teamid = t.teamid AND f.franchid = t.franchid AND f.active = 'Y'
GROUP BY f.franchname ORDER BY homers DESC, 1 LIMIT 10

SELECT yearid / 10 * 10 AS decade, avg(hr), max(hr), count(*) FROM batting GROUP BY 1 ORDER BY 1

SELECT b.yearid, b.teamid, sum(b.hr) FROM batting b GROUP BY 1, 2 HAVING sum(b.hr) >= 250

SELECT t.yearid, t.name, sum(b.h)
FROM teams t JOIN batting b ON (b.yearid, b.teamid) = (t.yearid, t.teamid)
WHERE t.wswin = 'Y' GROUP BY t.yearid, t.name

SELECT t.franchid, min(b.yearid), max(b.yearid), count(DISTINCT b.teamid)
FROM batting b JOIN teams t USING (yearid, teamid) GROUP BY 1

SELECT birthcountry, sum(hr) AS homers FROM people JOIN batting USING (playerid)
GROUP BY 1 ORDER BY homers DESC, 1 LIMIT 10

SELECT yearid, sum(ab) FILTER (WHERE birthcountry <> 'USA')::float8 / sum(ab)
FROM batting JOIN people USING (playerid) WHERE yearid > 1945 GROUP BY yearid

SELECT b.yearid, count(DISTINCT b.playerid) FROM people p, batting b
WHERE p.playerid = b.playerid AND p.birthcountry = 'USA' GROUP BY b.yearid

SELECT DISTINCT p.birthcountry FROM batting b JOIN people p ON p.playerid = b.playerid
WHERE b.yearid BETWEEN 1990 AND 2019

SELECT era, sum(h), sum(ab)
FROM (SELECT CASE WHEN yearid < 1920 THEN 'dead ball' ELSE 'live ball' END AS era, h, ab, birthcountry
      FROM batting JOIN people USING (playerid)) AS seasons
WHERE birthcountry IS NOT NULL GROUP BY era
