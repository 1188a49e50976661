/*
 * An offer is a mark in the view's comment. An owner can write it by hand, so the terms are checked
 * whenever the view is used.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "datatype/timestamp.h"
#include "utils/regproc.h"
#include "utils/syscache.h"

#include "compat.h"
#include "marks.h"
#include "matview/terms.h"
#include "rewrite/total_calls.h"

#define OFFER_MARK "rewrite"
#define STALENESS_START "staleness "
#define STALENESS_END " ms"

int64
terms_read(Oid view)
{
	const char *terms = get_rel_relkind(view) == RELKIND_MATVIEW
	                        ? mark_read(RelationRelationId, view, OFFER_MARK, NULL)
	                        : NULL;
	char *end;

	if (terms != NULL && terms[0] == '\0')
		return 0;
	if (terms == NULL || strncmp(terms, STALENESS_START, strlen(STALENESS_START)) != 0)
		return NOT_OFFERED;

	int64 milliseconds = strtoi64(terms + strlen(STALENESS_START), &end, 10);

	if (strcmp(end, STALENESS_END) != 0 || milliseconds < 0 || milliseconds > PG_INT64_MAX / 1000)
		return NOT_OFFERED;
	return milliseconds * 1000;
}

void
terms_write(Oid view, int64 staleness)
{
	const char *terms = staleness >= 1000
	                        ? psprintf(STALENESS_START INT64_FORMAT STALENESS_END, staleness / 1000)
	                        : "";

	mark_write(RelationRelationId, view, OFFER_MARK, staleness != NOT_OFFERED ? terms : NULL);
}

Oid
owner_of_relation(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));

	if (!HeapTupleIsValid(tuple))
		return InvalidOid;

	Oid owner = ((Form_pg_class) GETSTRUCT(tuple))->relowner;

	ReleaseSysCache(tuple);
	return owner;
}

bool
terms_owner_is_trusted(Oid view, const Definition *definition)
{
	Oid owner = owner_of_relation(view);

	for (int i = 0; i < definition->ntables; i++)
		if (!has_privs_of_role(owner, owner_of_relation(definition->tables[i].relid)))
			return false;
	return true;
}

const char *
terms_flaw(Oid view, const Definition *definition, int64 staleness)
{
	ListCell *cell;

	if (definition->flaw != NULL)
		return definition->flaw;

	/* A query that reads the function's result from the view would escape the check. */
	foreach (cell, definition->calls.functions)
		if (!SearchSysCacheExists1(PROCOID, ObjectIdGetDatum(lfirst_oid(cell))) ||
		    !anyone_may_execute(lfirst_oid(cell)))
			return psprintf("it calls %s, whose privileges were changed",
			                format_procedure(lfirst_oid(cell)));
	if ((staleness <= 0 && !definition->calls.has_user_code) ||
	    terms_owner_is_trusted(view, definition))
		return NULL;
	return staleness > 0 ? "it allows staleness, and its owner does not own all of its tables"
	                     : "it or an index on it uses a user's function or operator, and its owner "
	                       "does not own all of its tables";
}
