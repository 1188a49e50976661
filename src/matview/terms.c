/*
 * An offer is the last line of the view's comment. Being the server's own, that follows renames,
 * survives a dump and goes with the view. An owner can write it by hand, so the terms are checked
 * whenever the view is used.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "commands/comment.h"
#include "datatype/timestamp.h"
#include "utils/regproc.h"
#include "utils/syscache.h"

#include "compat.h"
#include "matview/terms.h"
#include "rewrite/total_calls.h"

#define MARK_START "[pg_cbo: rewrite"
#define STALENESS_START ", staleness "
#define STALENESS_END " ms]"

/* Cuts the mark off the comment. */
static int64
take_mark(char *comment)
{
	char *newline = strrchr(comment, '\n');
	char *line = newline != NULL ? newline + 1 : comment;
	int64 milliseconds = 0;

	if (strncmp(line, MARK_START STALENESS_START, strlen(MARK_START STALENESS_START)) == 0)
	{
		char *end;

		milliseconds = strtoi64(line + strlen(MARK_START STALENESS_START), &end, 10);
		if (strcmp(end, STALENESS_END) != 0 || milliseconds < 0 ||
		    milliseconds > PG_INT64_MAX / 1000)
			return NOT_OFFERED;
	}
	else if (strcmp(line, MARK_START "]") != 0)
		return NOT_OFFERED;
	*(newline != NULL ? newline : comment) = '\0';
	return milliseconds * 1000;
}

static char *
comment_on(Oid view)
{
	char *comment = GetComment(view, RelationRelationId, 0);

	return comment != NULL ? comment : pstrdup("");
}

int64
terms_read(Oid view)
{
	return get_rel_relkind(view) == RELKIND_MATVIEW ? take_mark(comment_on(view)) : NOT_OFFERED;
}

void
terms_write(Oid view, int64 staleness)
{
	char *comment = comment_on(view);
	const char *ending =
	    staleness >= 1000 ? psprintf(STALENESS_START INT64_FORMAT STALENESS_END, staleness / 1000)
	                      : "]";

	take_mark(comment);
	if (staleness != NOT_OFFERED)
		comment = psprintf("%s%s" MARK_START "%s", comment, comment[0] != '\0' ? "\n" : "", ending);
	CreateComments(view, RelationRelationId, 0, comment);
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
