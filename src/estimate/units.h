/* pg_cbo counts work in nanoseconds, and PostgreSQL in units of one sequential page read. */
#ifndef CBO_ESTIMATE_UNITS_H
#define CBO_ESTIMATE_UNITS_H

/* Typical of scans and joins in memory, at the server's default cost settings. */
#define NANOSECONDS_PER_COST_UNIT 3000.0

/* One call of a simple operator, which PostgreSQL prices at cpu_operator_cost. */
#define NANOSECONDS_PER_OPERATOR 10.0

/* Nanoseconds that a joined row typically costs. */
#define JOINED_ROW_COST 100.0

/* Of a worker's time, this share goes to useful work: they contend, and some never start. */
#define WORKER_EFFICIENCY 0.5

static inline double
workers_speedup(int workers)
{
	return 1 + WORKER_EFFICIENCY * workers;
}

#endif
