/* Reports how far the linearized and the greedy search are from the exact one. */
#include "search_problems.h"

#define SEEDS 20
#define AMPLE_STEPS 20000000

typedef struct Family
{
	const char *name;
	Shape shape;
	int nrels;
} Family;

/* Of a strategy's cost to the least cost. */
typedef struct Ratios
{
	double log_sum;
	double worst;
	int count;
} Ratios;

static const Family families[] = {{"chain", SHAPE_CHAIN, 30},   {"star", SHAPE_STAR, 13},
                                  {"clique", SHAPE_CLIQUE, 10}, {"cyclic", SHAPE_CYCLIC, 16},
                                  {"schema", SHAPE_SCHEMA, 13}, {"operators", SHAPE_OPERATORS, 16}};

/* The budget of each column; the first allows only the greedy search. */
static const int64_t budgets[] = {0, 3000, 10000, 50000};

/* A little above the geometric means as measured, so that a real loss of quality fails. */
static const double most_mean_ratio[] = {2.0, 1.15, 1.03, 1.01};

#define NBUDGETS ((int) (sizeof(budgets) / sizeof(budgets[0])))

static void
add_ratio(Ratios *ratios, double ratio)
{
	ratios->log_sum += log(ratio);
	ratios->worst = fmax(ratios->worst, ratio);
	ratios->count++;
}

static double
mean_ratio(const Ratios *ratios)
{
	return exp(ratios->log_sum / ratios->count);
}

static double
least_cost(Problem *problem)
{
	SearchRequest request = make_request(problem, AMPLE_STEPS);

	request.max_steps = AMPLE_STEPS;

	SearchResult result = run_search(&request);

	CHECK(result.outcome == SEARCH_FOUND && result.strategy == SEARCH_EXACT);
	return result.tree->cost;
}

static double
heuristic_cost(Problem *problem, int64_t steps)
{
	SearchRequest request = make_request(problem, steps);

	request.exhaustive_limit = 0;

	SearchResult result = run_search(&request);

	CHECK(result.outcome == SEARCH_FOUND && result.strategy != SEARCH_EXACT);
	return result.tree->cost;
}

static void
print_row(const char *name, const Ratios *ratios)
{
	printf("%-14s", name);
	for (int i = 0; i < NBUDGETS; i++)
		printf(" %8.3f / %-8.3g", mean_ratio(&ratios[i]), ratios[i].worst);
	putchar('\n');
}

static void
report_family(const Family *family, Ratios *totals)
{
	Ratios ratios[NBUDGETS] = {0};
	char name[32];

	for (int seed = 0; seed < SEEDS; seed++)
	{
		Problem *problem = make_problem(family->shape, family->nrels, seed);
		double least = least_cost(problem);

		for (int i = 0; i < NBUDGETS; i++)
		{
			double ratio = heuristic_cost(problem, budgets[i]) / least;

			/* Only a cross join out of a dead end is beyond the exact search. */
			CHECK(ratio > 1 - 1e-9 || family->shape == SHAPE_OPERATORS);
			add_ratio(&ratios[i], ratio);
			add_ratio(&totals[i], ratio);
		}
	}
	snprintf(name, sizeof(name), "%s %d", family->name, family->nrels);
	print_row(name, ratios);
}

int
main(void)
{
	Ratios totals[NBUDGETS] = {0};

	printf("Cost over the exact search's, geometric mean / worst of %d graphs\n", SEEDS);
	printf("%-14s", "wanted steps");
	for (int i = 0; i < NBUDGETS; i++)
		printf(" %8d %-10s", (int) budgets[i], budgets[i] == 0 ? "(greedy)" : "");
	putchar('\n');
	for (size_t i = 0; i < sizeof(families) / sizeof(families[0]); i++)
		report_family(&families[i], totals);
	print_row("all", totals);
	for (int i = 0; i < NBUDGETS; i++)
		CHECK(mean_ratio(&totals[i]) < most_mean_ratio[i]);
	return 0;
}
