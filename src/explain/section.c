/* Puts together what EXPLAIN (CBO) says about one plan. */
#include "postgres.h"

#include "compat.h"
#include "explain/cost_parts.h"
#include "explain/diagnosis.h"
#include "explain/expressions.h"
#include "explain/filters.h"
#include "explain/join_strategy.h"
#include "explain/section.h"
#include "explain/tables.h"

Section
explain_build_section(ExplainState *es, const QueryDesc *query, const Decisions *decisions,
                      const char *note)
{
	Section section = {decisions, note, explain_build_tree(query, decisions), NIL};

	explain_expressions(es, query->planstate, section.tree);
	explain_join_strategies(section.tree);
	explain_add_filter_details(es, query, section.tree);
	if (es->costs)
		explain_cost_parts(section.tree);
	if (es->verbose)
		explain_tables(es, section.tree, &section.details);
	if (es->analyze)
		explain_diagnosis(es, query->planstate, section.tree, decisions->hint_names,
		                  &section.details);
	return section;
}
