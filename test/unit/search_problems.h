/* Seeded join problems for the tests of the search, and a way to run it on them. */
#ifndef CBO_TEST_SEARCH_PROBLEMS_H
#define CBO_TEST_SEARCH_PROBLEMS_H

#include <string.h>

#include "check.h"
#include "search/search.h"

#define MAX_KEYS (4 * RELSET_CAPACITY)
#define DEFAULT_MAX_STEPS 2500000

typedef enum Shape
{
	SHAPE_CHAIN,
	SHAPE_STAR,
	SHAPE_CLIQUE,
	SHAPE_CYCLIC,    /* a random tree with more edges */
	SHAPE_SCHEMA,    /* a tree of keys, each shared by many tables */
	SHAPE_SCATTERED, /* several components */
	SHAPE_LEFT_STAR, /* one table and a left join for each other */
	SHAPE_OPERATORS, /* a random tree of inner, outer, semi, anti and lateral joins */
	SHAPE_COUNT
} Shape;

/* Columns of several relations that are all equal. */
typedef struct Key
{
	RelSet rels;
	double values;
} Key;

typedef struct Allocation
{
	struct Allocation *next;
} Allocation;

typedef struct Problem
{
	Random random;
	JoinGraph graph;
	CostModel model;
	GraphRel rels[RELSET_CAPACITY];
	JoinConstraint constraints[RELSET_CAPACITY];
	RelSet syntactic_left[RELSET_CAPACITY];
	Probe probes[RELSET_CAPACITY][16];
	Key keys[MAX_KEYS];
	int nkeys;

	Allocation *allocations;
	size_t allocated;
	int64_t rows_calls;
	int polls;
	int stop_at_poll; /* 0: never */
} Problem;

static inline bool
chance(Problem *problem, double probability)
{
	return random_fraction(&problem->random) < probability;
}

static inline double
log_uniform(Problem *problem, double low, double high)
{
	return low * pow(high / low, random_fraction(&problem->random));
}

static inline RelSet
range_of(int first, int end)
{
	RelSet set = RELSET_EMPTY;

	for (int rel = first; rel < end; rel++)
		relset_add(&set, rel);
	return set;
}

static inline int
pick_member(Problem *problem, RelSet set)
{
	int rel = relset_next(set, -1);

	for (int skip = random_below(&problem->random, relset_count(set)); skip > 0; skip--)
		rel = relset_next(set, rel);
	return rel;
}

static inline double
table_rows(const GraphRel *rel)
{
	return rel->rows / rel->pass_rate;
}

/* Most tables have no filter, some a mild one, and a few a very selective one. */
static inline void
make_table(Problem *problem, int rel, double rows)
{
	double pass_rate = 1;

	if (chance(problem, 0.35))
		pass_rate = fmax(log_uniform(problem, chance(problem, 0.3) ? 1e-4 : 0.1, 1), 1 / rows);
	problem->rels[rel] = (GraphRel){.rows = rows * pass_rate,
	                                .width = 4 + random_below(&problem->random, 12),
	                                .scan_cost = 500 + rows * 50,
	                                .pass_rate = pass_rate,
	                                .probes = problem->probes[rel]};
}

static inline void
add_key(Problem *problem, int a, int b, double values)
{
	CHECK(problem->nkeys < MAX_KEYS);
	problem->keys[problem->nkeys++] = (Key){relset_union(relset_of(a), relset_of(b)), values};
}

/* A foreign key from the larger table to the smaller, or now and then a many-to-many join. */
static inline void
join_tables(Problem *problem, int a, int b)
{
	double values = fmin(table_rows(&problem->rels[a]), table_rows(&problem->rels[b]));

	add_key(problem, a, b,
	        chance(problem, 0.2) ? fmax(values / log_uniform(problem, 1, 30), 1) : values);
}

/* Makes a key's relations neighbours, and gives most of them an index on it. */
static inline void
apply_key(Problem *problem, const Key *key)
{
	relset_foreach (rel, key->rels)
	{
		GraphRel *table = &problem->rels[rel];
		RelSet others = relset_minus(key->rels, relset_of(rel));
		double fetched = table_rows(table) / key->values;

		table->neighbors = relset_union(table->neighbors, others);
		table->hash_neighbors = table->neighbors;
		if (chance(problem, 0.3))
			continue;
		relset_foreach (other, others)
			if (table->nprobes < (int) (sizeof(problem->probes[0]) / sizeof(Probe)))
				problem->probes[rel][table->nprobes++] = (Probe){.outer = relset_of(other),
				                                                 .start_cost = 600,
				                                                 .row_cost = 120,
				                                                 .fetched_rows = fetched,
				                                                 .distinct_keys = key->values,
				                                                 .is_unique = fetched <= 1};
	}
}

static inline void
attach_to_schema(Problem *problem, int rel)
{
	if (problem->nkeys > 0 && chance(problem, 0.6))
	{
		/* Early keys gather most of the tables. */
		Key *key = &problem->keys[random_below(&problem->random,
		                                       1 + random_below(&problem->random, problem->nkeys))];

		make_table(problem, rel,
		           key->values * (chance(problem, 0.4) ? 1 : log_uniform(problem, 1, 8)));
		relset_add(&key->rels, rel);
	}
	else
		join_tables(problem, random_below(&problem->random, rel), rel);
}

static inline RelSet
both_sides(const Problem *problem, int constraint)
{
	return relset_union(problem->syntactic_left[constraint],
	                    problem->constraints[constraint].syntactic_right);
}

/* Widens a new constraint over the lower ones that the outer-join identities do not let it pass. */
static inline void
respect_lower_joins(const Problem *problem, JoinConstraint *upper, RelSet left, RelSet mentioned)
{
	bool upper_filters = upper->kind == JOIN_KIND_SEMI || upper->kind == JOIN_KIND_ANTI;

	for (int i = 0; i < problem->graph.nconstraints; i++)
	{
		const JoinConstraint *lower = &problem->constraints[i];
		bool reads_nullable = relset_overlaps(mentioned, lower->syntactic_right);

		if (relset_overlaps(left, lower->syntactic_right) &&
		    (lower->kind == JOIN_KIND_FULL ||
		     (reads_nullable && (upper_filters || !upper->left_strict ||
		                         !relset_overlaps(mentioned, lower->min_right)))))
			upper->min_left = relset_union(upper->min_left, both_sides(problem, i));
		if (relset_overlaps(upper->syntactic_right, lower->syntactic_right) &&
		    (lower->kind != JOIN_KIND_LEFT || upper_filters || reads_nullable ||
		     !lower->left_strict || !relset_overlaps(mentioned, lower->min_left)))
			upper->min_right = relset_union(upper->min_right, both_sides(problem, i));
	}
}

static inline void
add_constraint(Problem *problem, JoinKind kind, RelSet left, RelSet right, RelSet mentioned,
               RelSet inner_joined)
{
	JoinConstraint constraint = {
	    .kind = kind,
	    .min_left = relset_intersect(mentioned, left),
	    .min_right = relset_intersect(relset_union(mentioned, inner_joined), right),
	    .syntactic_right = right,
	    .left_strict =
	        kind != JOIN_KIND_FULL && !relset_is_empty(mentioned) && chance(problem, 0.85),
	    .can_deduplicate =
	        kind == JOIN_KIND_SEMI && !relset_is_empty(mentioned) && chance(problem, 0.7)};

	respect_lower_joins(problem, &constraint, left, mentioned);
	if (kind == JOIN_KIND_FULL || relset_is_empty(constraint.min_left))
		constraint.min_left = left;
	if (kind == JOIN_KIND_FULL || relset_is_empty(constraint.min_right))
		constraint.min_right = right;
	problem->syntactic_left[problem->graph.nconstraints] = left;
	problem->constraints[problem->graph.nconstraints++] = constraint;
}

/* Gives a join no condition, one, or two. Returns the relations that they mention. */
static inline RelSet
add_conditions(Problem *problem, RelSet left, RelSet right)
{
	RelSet mentioned = RELSET_EMPTY;

	for (int count = chance(problem, 0.12) ? 0 : 1 + chance(problem, 0.2); count > 0; count--)
	{
		int a = pick_member(problem, left);
		int b = pick_member(problem, right);

		join_tables(problem, a, b);
		relset_add(&mentioned, a);
		relset_add(&mentioned, b);
	}
	return mentioned;
}

typedef struct Operand
{
	RelSet visible;      /* not hidden by a semi or anti join */
	RelSet inner_joined; /* below an inner join */
} Operand;

/* Joins the relations from "first" to before "end", which may read the "readable" ones. */
static inline Operand
make_operators(Problem *problem, int first, int end, RelSet readable)
{
	static const JoinKind kinds[] = {JOIN_KIND_INNER, JOIN_KIND_INNER, JOIN_KIND_INNER,
	                                 JOIN_KIND_INNER, JOIN_KIND_LEFT,  JOIN_KIND_LEFT,
	                                 JOIN_KIND_LEFT,  JOIN_KIND_LEFT,  JOIN_KIND_SEMI,
	                                 JOIN_KIND_SEMI,  JOIN_KIND_ANTI,  JOIN_KIND_FULL};

	if (end - first == 1)
	{
		GraphRel *table = &problem->rels[first];

		while (!relset_is_empty(readable) && chance(problem, 0.15))
		{
			int source = pick_member(problem, readable);

			relset_add(&table->direct_lateral, source);
			relset_add(&table->lateral, source);
			table->lateral = relset_union(table->lateral, problem->rels[source].lateral);
		}
		return (Operand){.visible = relset_of(first)};
	}

	JoinKind kind = kinds[random_below(&problem->random, sizeof(kinds) / sizeof(kinds[0]))];
	int middle = chance(problem, 0.4) ? end - 1
	                                  : first + 1 + random_below(&problem->random, end - first - 1);
	Operand left = make_operators(problem, first, middle, readable);
	Operand right =
	    make_operators(problem, middle, end,
	                   kind == JOIN_KIND_FULL ? readable : relset_union(readable, left.visible));
	RelSet mentioned = add_conditions(problem, left.visible, right.visible);
	Operand join = {relset_union(left.visible, right.visible),
	                relset_union(left.inner_joined, right.inner_joined)};

	if (kind == JOIN_KIND_INNER)
		join.inner_joined = range_of(first, end);
	else
		add_constraint(problem, kind, range_of(first, middle), range_of(middle, end), mentioned,
		               join.inner_joined);
	if (kind == JOIN_KIND_SEMI || kind == JOIN_KIND_ANTI)
		join.visible = left.visible;
	return join;
}

static inline void
attach_table(Problem *problem, Shape shape, int rel)
{
	if (shape == SHAPE_CHAIN)
		join_tables(problem, rel - 1, rel);
	else if (shape == SHAPE_STAR || shape == SHAPE_LEFT_STAR || (shape == SHAPE_CLIQUE && rel == 1))
		join_tables(problem, 0, rel);
	else if (shape == SHAPE_CLIQUE)
	{
		make_table(problem, rel, problem->keys[0].values * log_uniform(problem, 1, 3));
		relset_add(&problem->keys[0].rels, rel);
	}
	else if (shape == SHAPE_SCHEMA)
		attach_to_schema(problem, rel);
	else if (shape == SHAPE_CYCLIC || chance(problem, 0.6))
		join_tables(problem, random_below(&problem->random, rel), rel);

	if (shape == SHAPE_CYCLIC && chance(problem, 0.3))
		add_key(problem, random_below(&problem->random, rel), rel, log_uniform(problem, 1, 100));
	if (shape == SHAPE_LEFT_STAR)
		add_constraint(problem, JOIN_KIND_LEFT, range_of(0, rel), relset_of(rel),
		               problem->keys[problem->nkeys - 1].rels, RELSET_EMPTY);
}

/* The problem lives until the next one is made. */
static inline Problem *
make_problem(Shape shape, int nrels, uint64_t seed)
{
	static Problem storage;
	Problem *problem = &storage;

	problem->random = (Random){seed * 1000003 + (uint64_t) nrels * SHAPE_COUNT + shape};
	problem->graph =
	    (JoinGraph){.nrels = nrels, .rels = problem->rels, .constraints = problem->constraints};
	problem->model =
	    (CostModel){.extended = true, .can_memoize = true, .hash_memory = 8e6, .join_memory = 8e6};
	problem->nkeys = 0;
	problem->stop_at_poll = 0;
	for (int rel = 0; rel < nrels; rel++)
		make_table(problem, rel, log_uniform(problem, 20, 1e6));
	if (shape == SHAPE_OPERATORS)
		make_operators(problem, 0, nrels, RELSET_EMPTY);
	else
		for (int rel = 1; rel < nrels; rel++)
			attach_table(problem, shape, rel);
	for (int i = 0; i < problem->nkeys; i++)
		apply_key(problem, &problem->keys[i]);
	return problem;
}

/* Independent keys and filters, then up to a fifth either way, as no estimator is that regular. */
static inline double
problem_rows(const Problem *problem, RelSet set)
{
	Random noise = {relset_hash(set)};
	double log_rows = (random_fraction(&noise) - 0.5) * 0.4;

	relset_foreach (rel, set)
		log_rows += log(problem->rels[rel].rows);
	for (int i = 0; i < problem->nkeys; i++)
	{
		int members = relset_count(relset_intersect(problem->keys[i].rels, set));

		if (members > 1)
			log_rows -= (members - 1) * log(problem->keys[i].values);
	}
	return fmin(fmax(exp(log_rows), 1), 1e100);
}

static inline double
counted_rows(void *context, RelSet set)
{
	Problem *problem = context;

	problem->rows_calls++;
	return problem_rows(problem, set);
}

static inline void *
counted_allocate(void *context, size_t size)
{
	Problem *problem = context;
	Allocation *allocation = malloc(sizeof(Allocation) + size);

	CHECK(allocation != NULL);
	allocation->next = problem->allocations;
	problem->allocations = allocation;
	problem->allocated += size;
	return allocation + 1;
}

static inline bool
counted_should_stop(void *context)
{
	Problem *problem = context;

	return ++problem->polls == problem->stop_at_poll;
}

static inline SearchRequest
make_request(Problem *problem, int64_t wanted_steps)
{
	return (SearchRequest){.graph = &problem->graph,
	                       .model = &problem->model,
	                       .exhaustive_limit = RELSET_CAPACITY,
	                       .max_steps = DEFAULT_MAX_STEPS,
	                       .wanted_steps = wanted_steps,
	                       .steps_per_set = 30,
	                       .context = problem,
	                       .rows = counted_rows,
	                       .allocate = counted_allocate,
	                       .should_stop = counted_should_stop};
}

/* The tree lives until the next search. */
static inline SearchResult
run_search(const SearchRequest *request)
{
	Problem *problem = request->context;

	while (problem->allocations != NULL)
	{
		Allocation *next = problem->allocations->next;

		free(problem->allocations);
		problem->allocations = next;
	}
	problem->allocated = 0;
	problem->rows_calls = 0;
	problem->polls = 0;
	return search_join_order(request);
}

#endif
