-- Pairs for the built-in rewrites, on the database of test_rewrites.py.
-- `== name` starts a rewrite's cases, and a blank line ends a case. `=>` stands between the SQL
-- before and after; with none, the rewrite must leave the SQL alone.

== split-concat

SELECT first || ' ' || last AS name, age FROM person
=>
SELECT first, last, age FROM person

select /* who */ CAST(age AS NUMERIC), (upper(p."first") || ', ' || (last || '!')) from person p; -- é
=>
select /* who */ CAST(age AS NUMERIC), upper(p."first"), last from person p; -- é

SELECT 'é🙂', CONCAT(first, ' ', last) FROM person
=>
SELECT 'é🙂', first, last FROM person

SELECT first || last AS name, count(*) FROM person GROUP BY name HAVING name > 'B' ORDER BY name
=>
SELECT first, last, count(*) FROM person GROUP BY first || last HAVING (first || last) > 'B' ORDER BY first || last

SELECT id, first || last, age FROM person ORDER BY 3 DESC, 2, 1 LIMIT 2
=>
SELECT id, first, last, age FROM person ORDER BY 4 DESC, first || last, 1 LIMIT 2

SELECT first || last AS city FROM person WHERE city = 'Oslo' ORDER BY city
=>
SELECT first, last FROM person WHERE city = 'Oslo' ORDER BY first || last

SELECT first || last FROM person UNION SELECT name || kind FROM pet
=>
SELECT first, last FROM person UNION SELECT name, kind FROM pet

SELECT first || last FROM person UNION SELECT name FROM pet

SELECT *, first || last FROM person ORDER BY 2

SELECT age || '%' FROM person

SELECT first || age * 2 FROM person

SELECT 'a || b', length(first || last) FROM person WHERE first || last = 'AdaKing'

SELECT name FROM (SELECT first || last AS name FROM person)

SELECT first || last FROM person WHERE (

== strip-fences

```sql
SELECT 1
```
=>
SELECT 1

SELECT '```'

== add-distinct

WITH old AS (SELECT * FROM person) select city FROM old
=>
WITH old AS (SELECT * FROM person) select DISTINCT city FROM old

SELECT max(age, 40) FROM person
=>
SELECT DISTINCT max(age, 40) FROM person

SELECT count(*) FROM person

SELECT DISTINCT city FROM person

SELECT city FROM person UNION ALL SELECT kind FROM pet

VACUUM INTO 'copy'

== drop-distinct

SELECT DISTINCT(city) FROM person WHERE id IN (SELECT DISTINCT owner FROM pet)
=>
SELECT (city) FROM person WHERE id IN (SELECT DISTINCT owner FROM pet)

SELECT count(DISTINCT city) FROM person

== count-distinct

SELECT count(p.city), count(*) FROM person p GROUP BY age HAVING COUNT(id) > 1
=>
SELECT COUNT(DISTINCT p.city), count(*) FROM person p GROUP BY age HAVING COUNT(DISTINCT id) > 1

SELECT count(city) OVER (), count(1), count(CASE WHEN age > 1 THEN 1 END) FROM person

== drop-count-distinct

SELECT DISTINCT COUNT(DISTINCT city) FROM person
=>
SELECT DISTINCT COUNT(city) FROM person

SELECT sum(DISTINCT age) FROM person

== real-division

SELECT 1 + sum(age) * 100 / count(*) / 2, '1/2' FROM person
=>
SELECT 1 + sum(age) * 100 * 1.0 / count(*) / 2, '1/2' FROM person

SELECT CAST(age / 2 AS REAL), (age + 1) / id FROM person
=>
SELECT CAST(age * 1.0 / 2 AS REAL), (age + 1) * 1.0 / id FROM person

SELECT CAST(sum(age) AS REAL) / count(*), avg(age) / 2, 100.0 * sum(id) / 3 FROM person

== drop-round

SELECT ROUND(round(age + 0.5, 2) * 2)AS x FROM person WHERE round(age) = 36
=>
SELECT (age + 0.5) * 2 AS x FROM person WHERE round(age) = 36

SELECT age FROM person ORDER BY round(age)

== exclude-null-sort-keys

SELECT first FROM person ORDER BY age, id LIMIT 1
=>
SELECT first FROM person WHERE age IS NOT NULL ORDER BY age, id LIMIT 1

SELECT age + 1 AS next FROM person WHERE id = 1 OR id = 3 ORDER BY next LIMIT 1
=>
SELECT age + 1 AS next FROM person WHERE (id = 1 OR id = 3) AND (age + 1) IS NOT NULL ORDER BY next LIMIT 1

SELECT city, min(age) FROM person GROUP BY city ORDER BY 2 LIMIT 1
=>
SELECT city, min(age) FROM person GROUP BY city HAVING min(age) IS NOT NULL ORDER BY 2 LIMIT 1

SELECT (SELECT city FROM person GROUP BY city ORDER BY city LIMIT 1)
=>
SELECT (SELECT city FROM person WHERE city IS NOT NULL GROUP BY city ORDER BY city LIMIT 1)

SELECT first FROM person WHERE id > 0 AND age IS NOT NULL ORDER BY age LIMIT 1

SELECT city FROM person GROUP BY city ORDER BY count(*) LIMIT 1

SELECT first FROM person ORDER BY age

== match-literal-case

SELECT 'oslo' FROM person p WHERE p.CITY IN ('oslo', 'nowhere') AND 'o''hara' <> last
=>
SELECT 'oslo' FROM person p WHERE p.CITY IN ('Oslo', 'nowhere') AND 'O''Hara' <> last

SELECT id FROM person WHERE EXISTS (SELECT 1 FROM pet WHERE [odd "name] = 'x' AND city = "OSLO")
=>
SELECT id FROM person WHERE EXISTS (SELECT 1 FROM pet WHERE [odd "name] = 'X' AND city = 'Oslo')

SELECT name FROM pet WHERE kind = 'CAT'

SELECT name FROM pet WHERE kind = 'cat' AND name = "kind"

SELECT id FROM person WHERE lower(city) = 'oslo'

WITH person AS (SELECT 'oslo' AS city) SELECT city FROM person WHERE city = 'oslo'
