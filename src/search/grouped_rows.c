/*
 * Estimates how many groups a set of relations forms, and the rows of a join of grouped inputs.
 *
 * Where in doubt the count of groups errs upward: that can cost a gain, but never cause a loss.
 */
#include "search/grouped_rows.h"

#include <math.h>
#include <string.h>

#include "search/minmax.h"

static void *
allocate_zeros(const Profiler *profiler, size_t size)
{
	const SearchRequest *joins = profiler->request->joins;

	return memset(joins->allocate(joins->context, size + 1), 0, size);
}

/* The values that are left of "ndv" when a share of their rows is kept at random. */
static double
values_left(double ndv, double rows, double share)
{
	if (share >= 1)
		return ndv;
	if (rows <= ndv)
		return greater(rows * share, 1);
	return greater(ndv * -expm1(rows / ndv * log1p(-share)), 1);
}

void
profiler_init(Profiler *profiler, const GroupedRequest *request)
{
	*profiler = (Profiler){.request = request};
	profiler->classes_of_rel =
	    allocate_zeros(profiler, sizeof(RelSet) * request->joins->graph->nrels);
	for (int i = 0; i < request->ncolumns; i++)
	{
		const GroupColumn *column = &request->columns[i];

		relset_add(&profiler->classes_of_rel[column->rel], column->equals);
		if (column->is_join_key)
			relset_add(&profiler->join_classes, column->equals);
	}
}

static void
start_profile(const Profiler *profiler, SetProfile *profile)
{
	int nrels = profiler->request->joins->graph->nrels;

	profile->surviving =
	    allocate_zeros(profiler, sizeof(double) * (nrels + profiler->request->ncolumns));
	profile->ndv = profile->surviving + nrels;
}

void
profile_scan(const Profiler *profiler, int rel, SetProfile *profile)
{
	*profile = (SetProfile){.set = relset_of(rel),
	                        .rows = greater(profiler->request->joins->graph->rels[rel].rows, 1),
	                        .classes = profiler->classes_of_rel[rel]};
	start_profile(profiler, profile);
	profile->surviving[rel] = profile->rows;
}

/* The columns of a composite join key are seldom independent: all but the largest count less. */
static double
combinations_in_rel(const Profiler *profiler, const SetProfile *profile, RelSet classes, int rel)
{
	double largest_key = 1;
	double keys = 1;
	double others = 1;

	relset_foreach (equals, classes)
	{
		double ndv = greater(profile->ndv[equals], 1);

		if (!relset_has(profiler->join_classes, equals))
			others *= ndv;
		else
		{
			keys *= ndv;
			largest_key = greater(largest_key, ndv);
		}
	}
	return lesser(sqrt(largest_key * keys) * others, profile->surviving[rel]);
}

/* No relation yields more combinations than it has rows, so few relations should cover them all. */
static double
combinations(const Profiler *profiler, const SetProfile *profile, RelSet classes)
{
	double product = 1;

	if (relset_count(classes) == 1)
		return greater(profile->ndv[relset_next(classes, -1)], 1);
	while (!relset_is_empty(classes) && product < profile->rows)
	{
		int best = 0;
		int most = 0;

		relset_foreach (rel, profile->set)
		{
			int covered = relset_count(relset_intersect(profiler->classes_of_rel[rel], classes));

			if (covered > most ||
			    (covered == most && profile->surviving[rel] < profile->surviving[best]))
			{
				best = rel;
				most = covered;
			}
		}
		product *= combinations_in_rel(
		    profiler, profile, relset_intersect(profiler->classes_of_rel[best], classes), best);
		classes = relset_minus(classes, profiler->classes_of_rel[best]);
	}
	return lesser(product, profile->rows);
}

static void
count_class_values(const Profiler *profiler, SetProfile *profile)
{
	const GroupedRequest *request = profiler->request;
	RelSet counted = RELSET_EMPTY;

	relset_foreach (equals, profile->keys)
		profile->ndv[equals] = profile->rows;

	/* A nullable column does not limit the values of those that it is joined to. */
	for (int nullable = 0; nullable <= 1; nullable++)
	{
		RelSet wanted = relset_minus(profile->keys, counted);

		for (int i = 0; i < request->ncolumns; i++)
		{
			const GroupColumn *column = &request->columns[i];

			if (column->is_nullable != nullable || !relset_has(wanted, column->equals) ||
			    !relset_has(profile->set, column->rel))
				continue;

			double rows = greater(request->joins->graph->rels[column->rel].rows, 1);

			profile->ndv[column->equals] =
			    lesser(profile->ndv[column->equals],
			           values_left(column->ndv, rows, profile->surviving[column->rel] / rows));
			relset_add(&counted, column->equals);
		}
	}
}

void
profile_finish(const Profiler *profiler, SetProfile *profile)
{
	const GroupedRequest *request = profiler->request;

	profile->keys = RELSET_EMPTY;
	profile->key_width = 0;
	profile->can_group = true;
	for (int i = 0; i < request->ncolumns; i++)
	{
		const GroupColumn *column = &request->columns[i];

		if (!relset_has(profile->set, column->rel) ||
		    (!column->is_needed_at_top && relset_is_subset(column->needed_by, profile->set)))
			continue;
		relset_add(&profile->keys, column->equals);
		profile->key_width += column->width;
		profile->can_group &= column->can_group;
	}
	count_class_values(profiler, profile);
	profile->groups = combinations(profiler, profile, profile->keys);
}

static JoinSide
profile_side(const Profiler *profiler, const SetProfile *profile, RelSet classes)
{
	const GroupedRequest *request = profiler->request;
	double share = 1;

	/* Keys that have been through a join are taken not to be null. */
	if (relset_count(profile->set) == 1)
		for (int i = 0; i < request->ncolumns; i++)
			if (relset_has(profile->set, request->columns[i].rel) &&
			    relset_has(classes, request->columns[i].equals))
				share = lesser(share, 1 - request->columns[i].null_share);

	double rows = greater(profile->rows * share, 1);

	return (JoinSide){rows, lesser(combinations(profiler, profile, classes), rows)};
}

JoinProfile
profile_pair(const Profiler *profiler, JoinKind kind, const SetProfile *left,
             const SetProfile *right)
{
	RelSet classes = relset_intersect(left->keys, right->keys);

	return (JoinProfile){.kind = kind,
	                     .left = left,
	                     .right = right,
	                     .classes = classes,
	                     .left_side = profile_side(profiler, left, classes),
	                     .right_side = profile_side(profiler, right, classes)};
}

/* A relation that holds the join's key loses rows as the input does; others need only one copy. */
static void
keep_matched(const Profiler *profiler, const JoinProfile *join, const SetProfile *input,
             double share, SetProfile *profile)
{
	relset_foreach (rel, input->set)
	{
		double rows = input->surviving[rel];

		if (relset_is_subset(join->classes, profiler->classes_of_rel[rel]))
			rows = greater(rows * lesser(share, 1), 1);
		else
			rows = values_left(rows, input->rows, share);
		profile->surviving[rel] = lesser(rows, profile->rows);
	}
}

void
profile_join(const Profiler *profiler, const JoinProfile *join, double rows, SetProfile *profile)
{
	bool keeps_left = join->kind != JOIN_KIND_INNER && join->kind != JOIN_KIND_SEMI;
	double ratio = join->right_side.keys / join->left_side.keys;

	*profile = (SetProfile){.set = relset_union(join->left->set, join->right->set),
	                        .rows = rows,
	                        .classes = relset_union(join->left->classes, join->right->classes)};
	start_profile(profiler, profile);
	keep_matched(profiler, join, join->left, keeps_left ? 1 : ratio, profile);
	keep_matched(profiler, join, join->right, join->kind == JOIN_KIND_FULL ? 1 : 1 / ratio,
	             profile);
}

void
profile_tighten(const JoinProfile *join, SetProfile *profile)
{
	relset_foreach (rel, profile->set)
	{
		const SetProfile *input = relset_has(join->left->set, rel) ? join->left : join->right;

		profile->surviving[rel] = lesser(profile->surviving[rel], input->surviving[rel]);
	}
}

/* From 1, if an input has all its rows for each key, to 0, if it has only one. */
static double
repetition_left(const JoinSide *side, double rows)
{
	if (rows >= side->plain_rows)
		return 1;
	if (rows <= side->keys)
		return 0;
	return log(rows / side->keys) / log(side->plain_rows / side->keys);
}

/*
 * The join shrinks as its inputs do. It also loses what it owed to hot keys meeting hot keys, as
 * far as one of the inputs no longer repeats its keys.
 */
static double
matching_pairs(const JoinProfile *join, double plain_rows, double left_rows, double right_rows)
{
	const JoinSide *left = &join->left_side;
	const JoinSide *right = &join->right_side;
	double rows = plain_rows * lesser(left_rows / left->plain_rows, 1) *
	              lesser(right_rows / right->plain_rows, 1);
	double skew =
	    plain_rows * greater(left->keys, right->keys) / (left->plain_rows * right->plain_rows);

	if (skew > 1)
		rows /= pow(
		    skew, 1 - lesser(repetition_left(left, left_rows), repetition_left(right, right_rows)));
	return greater(rows, lesser(lesser(left->keys, right->keys), lesser(left_rows, right_rows)));
}

double
reduced_join_rows(const JoinProfile *join, double plain_rows, double left_rows, double right_rows)
{
	double rows = left_rows * lesser(plain_rows / join->left->rows, 1);

	if (left_rows >= join->left->rows && right_rows >= join->right->rows)
		return plain_rows;
	if (join->kind == JOIN_KIND_INNER)
		rows = matching_pairs(join, plain_rows, left_rows, right_rows);
	else if (join->kind == JOIN_KIND_LEFT || join->kind == JOIN_KIND_FULL)
		rows = greater(rows, matching_pairs(join, plain_rows, left_rows, right_rows));
	if (join->kind == JOIN_KIND_FULL)
		rows = greater(rows, right_rows);
	return greater(lesser(rows, plain_rows), 1);
}
