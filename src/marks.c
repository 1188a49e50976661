/* Reads and writes marks, and keeps them when COMMENT ON replaces a comment. */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/relation.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_description.h"
#include "commands/comment.h"
#include "commands/extension.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/syscache.h"

#include "compat.h"
#include "marks.h"

#define MARK_START "[pg_cbo: "
#define TERMS_START ", "

/* More than an object can have; it bounds the work on a comment that was written by hand. */
#define MOST_MARKS 8

typedef struct Mark
{
	const char *name;
	const char *terms;
} Mark;

typedef struct Comment
{
	char *text; /* the user's part */
	List *marks;
} Comment;

static ProcessUtility_hook_type next_utility;

static Mark *
make_mark(const char *name, const char *terms)
{
	Mark *mark = palloc(sizeof(Mark));

	*mark = (Mark){name, terms};
	return mark;
}

static Mark *
parse_line(const char *line)
{
	if (strncmp(line, MARK_START, strlen(MARK_START)) != 0 || line[strlen(line) - 1] != ']')
		return NULL;

	char *name = pnstrdup(line + strlen(MARK_START), strlen(line) - strlen(MARK_START) - 1);
	char *comma = strstr(name, TERMS_START);

	if (comma == NULL)
		return make_mark(name, "");
	*comma = '\0';
	return make_mark(name, comma + strlen(TERMS_START));
}

static Mark *
find_mark(const Comment *comment, const char *name)
{
	ListCell *cell;

	foreach (cell, comment->marks)
		if (strcmp(((Mark *) lfirst(cell))->name, name) == 0)
			return lfirst(cell);
	return NULL;
}

/* Of two marks with one name, the later counts. */
static Comment
parse_comment(const char *text)
{
	Comment comment = {pstrdup(text != NULL ? text : ""), NIL};

	for (int i = 0; i < MOST_MARKS; i++)
	{
		char *newline = strrchr(comment.text, '\n');
		Mark *mark = parse_line(newline != NULL ? newline + 1 : comment.text);

		if (mark == NULL)
			break;
		if (find_mark(&comment, mark->name) == NULL)
			comment.marks = lcons(mark, comment.marks);
		*(newline != NULL ? newline : comment.text) = '\0';
	}
	return comment;
}

static char *
print_comment(const Comment *comment)
{
	StringInfoData text;
	ListCell *cell;

	initStringInfo(&text);
	appendStringInfoString(&text, comment->text);
	foreach (cell, comment->marks)
	{
		const Mark *mark = lfirst(cell);

		if (mark->terms != NULL)
			appendStringInfo(&text, "%s" MARK_START "%s%s%s]", text.len > 0 ? "\n" : "", mark->name,
			                 mark->terms[0] != '\0' ? TERMS_START : "", mark->terms);
	}
	return text.data;
}

static Comment
read_comment(Oid catalog, Oid object, Snapshot snapshot)
{
	Relation comments = table_open(DescriptionRelationId, AccessShareLock);
	ScanKeyData keys[3];
	bool is_null = true;
	Datum stored = 0;

	ScanKeyInit(&keys[0], Anum_pg_description_objoid, BTEqualStrategyNumber, F_OIDEQ,
	            ObjectIdGetDatum(object));
	ScanKeyInit(&keys[1], Anum_pg_description_classoid, BTEqualStrategyNumber, F_OIDEQ,
	            ObjectIdGetDatum(catalog));
	ScanKeyInit(&keys[2], Anum_pg_description_objsubid, BTEqualStrategyNumber, F_INT4EQ,
	            Int32GetDatum(0));

	SysScanDesc scan = systable_beginscan(comments, DescriptionObjIndexId, true, snapshot, 3, keys);
	HeapTuple tuple = systable_getnext(scan);

	if (HeapTupleIsValid(tuple))
		stored = heap_getattr(tuple, Anum_pg_description_description, RelationGetDescr(comments),
		                      &is_null);

	Comment comment = parse_comment(is_null ? NULL : TextDatumGetCString(stored));

	systable_endscan(scan);
	table_close(comments, AccessShareLock);
	return comment;
}

const char *
mark_read(Oid catalog, Oid object, const char *name, Snapshot snapshot)
{
	Comment comment = read_comment(catalog, object, snapshot);
	const Mark *mark = find_mark(&comment, name);

	return mark != NULL ? mark->terms : NULL;
}

/* Every plan that uses a key names the referenced table, but may name only a partition. */
static Oid
referenced_table(Oid constraint)
{
	HeapTuple tuple = SearchSysCache1(CONSTROID, ObjectIdGetDatum(constraint));

	if (!HeapTupleIsValid(tuple))
		return InvalidOid;

	Oid relid = ((Form_pg_constraint) GETSTRUCT(tuple))->confrelid;

	ReleaseSysCache(tuple);
	return relid;
}

/* The server tells no plan of a new comment. */
static void
announce(Oid catalog, Oid object)
{
	Oid relid = catalog == ConstraintRelationId ? referenced_table(object) : object;

	if (SearchSysCacheExists1(RELOID, ObjectIdGetDatum(relid)))
		CacheInvalidateRelcacheByRelid(relid);
}

void
mark_write(Oid catalog, Oid object, const char *name, const char *terms)
{
	/* The lock that COMMENT ON takes. */
	if (catalog == RelationRelationId)
		LockRelationOid(object, ShareUpdateExclusiveLock);
	else
		LockDatabaseObject(catalog, object, 0, ShareUpdateExclusiveLock);

	Comment comment = read_comment(catalog, object, NULL);
	Mark *mark = find_mark(&comment, name);

	if (mark != NULL)
		mark->terms = terms;
	else
		comment.marks = lappend(comment.marks, make_mark(name, terms));
	CreateComments(object, catalog, 0, print_comment(&comment));
	announce(catalog, object);
	CommandCounterIncrement();
}

/* Once the extension is dropped, COMMENT ON is the way to be rid of marks. */
static bool
may_replace_marks(const Node *statement)
{
	if (!IsA(statement, CommentStmt))
		return false;

	ObjectType type = ((const CommentStmt *) statement)->objtype;

	return (type == OBJECT_TABLE || type == OBJECT_MATVIEW || type == OBJECT_FOREIGN_TABLE ||
	        type == OBJECT_TABCONSTRAINT) &&
	       !XactReadOnly && OidIsValid(get_extension_oid("pg_cbo", true));
}

/*
 * Adds the object's marks to a new comment, except those that it has itself, as in a dump. Returns
 * the object if it will have any. It is locked before its owner is checked, as by the command.
 */
static ObjectAddress
carry_marks_over(CommentStmt *statement)
{
	Relation relation;
	ObjectAddress address = get_object_address(statement->objtype, statement->object, &relation,
	                                           ShareUpdateExclusiveLock, false);
	Comment comment = parse_comment(statement->comment);
	ListCell *cell;

	if (relation != NULL)
		relation_close(relation, NoLock);
	foreach (cell, read_comment(address.classId, address.objectId, NULL).marks)
		if (find_mark(&comment, ((Mark *) lfirst(cell))->name) == NULL)
			comment.marks = lappend(comment.marks, lfirst(cell));
	if (comment.marks == NIL)
		return InvalidObjectAddress;
	statement->comment = print_comment(&comment);
	return address;
}

static void
on_utility(PlannedStmt *planned, const char *text, bool is_read_only, ProcessUtilityContext context,
           ParamListInfo params, QueryEnvironment *environment, DestReceiver *destination,
           QueryCompletion *completion)
{
	ObjectAddress marked = InvalidObjectAddress;

	if (may_replace_marks(planned->utilityStmt))
	{
		planned = copyObject(planned);
		marked = carry_marks_over((CommentStmt *) planned->utilityStmt);
	}
	next_utility(planned, text, is_read_only, context, params, environment, destination,
	             completion);
	if (OidIsValid(marked.objectId))
		announce(marked.classId, marked.objectId);
}

void
marks_init(void)
{
	next_utility = ProcessUtility_hook != NULL ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = on_utility;
}
