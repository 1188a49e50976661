/* Finds PostgreSQL's relations in a join problem. */
#include "postgres.h"

#include "estimate/problem.h"

RelSet
problem_rels_of(const JoinProblem *problem, Relids relids, bool *is_partial)
{
	RelSet rels = RELSET_EMPTY;
	bool has_others = false;

	/* From 16 on relids also name outer joins, which have no RelOptInfo. */
	for (int relid = -1; (relid = bms_next_member(relids, relid)) >= 0;)
	{
		if (problem->rel_of_relid[relid] >= 0)
			relset_add(&rels, problem->rel_of_relid[relid]);
		else if (problem->root->simple_rel_array[relid] != NULL)
			has_others = true;
	}
	if (is_partial != NULL)
		*is_partial = has_others;
	return rels;
}
