CREATE TABLE orders AS
  WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 120000)
  SELECT n AS id, n * 7919 % 5003 AS customer, n * 31 % 997 AS price FROM numbers;
CREATE INDEX by_customer ON orders (customer, price);
UPDATE orders SET price = price + 1 WHERE id % 10 = 0;
SELECT customer, sum(price), count(DISTINCT price) FROM orders
  GROUP BY customer ORDER BY 2 DESC, 1 LIMIT 20;
