/* cbo.enable_rewrite, cbo.disable_rewrite, and the rows of cbo.offered_views. */
#include "postgres.h"

#include <math.h>

#include "access/table.h"
#include "access/xact.h"
#include "funcapi.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/fmgrprotos.h"
#include "utils/inval.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "matview/certify.h"
#include "matview/freshness.h"
#include "matview/locks.h"
#include "matview/terms.h"
#include "matview/usage.h"

/* Longer is as good as forever, and this much fits in microseconds. */
#define MOST_STALENESS_SECONDS (1000.0 * SECS_PER_YEAR)

PG_FUNCTION_INFO_V1(cbo_enable_rewrite);
PG_FUNCTION_INFO_V1(cbo_disable_rewrite);
PG_FUNCTION_INFO_V1(cbo_offer_of);

static void
require_own_view(Oid relid)
{
	char kind = get_rel_relkind(relid);

	if (kind == '\0')
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
		        errmsg("relation with OID %u does not exist", relid));
	if (kind != RELKIND_MATVIEW)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
		        errmsg("\"%s\" is not a materialized view", get_rel_name(relid)));
	if (!compat_owns_table(relid))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_MATVIEW, get_rel_name(relid));
}

static Relation
open_own_view(FunctionCallInfo fcinfo, const char *command)
{
	static const char *const argument_names[] = {"matview", "staleness"};

	PreventCommandDuringRecovery(command);
	PreventCommandIfReadOnly(command);
	PreventCommandIfParallelMode(command);
	for (int i = 0; i < PG_NARGS() && i < (int) lengthof(argument_names); i++)
		if (PG_ARGISNULL(i))
			ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
			        errmsg("argument \"%s\" must not be null", argument_names[i]));
	require_own_view(PG_GETARG_OID(0));
	LockRelationOid(PG_GETARG_OID(0), ShareUpdateExclusiveLock);
	require_own_view(PG_GETARG_OID(0));
	return table_open(PG_GETARG_OID(0), NoLock);
}

static int64
staleness_from(Datum interval)
{
	double seconds =
	    DatumGetFloat8(DirectFunctionCall2(interval_part, CStringGetTextDatum("epoch"), interval));

	if (seconds < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("staleness must not be negative"));
	return (int64) rint(Min(seconds, MOST_STALENESS_SECONDS) * 1000) * 1000;
}

Datum
cbo_enable_rewrite(PG_FUNCTION_ARGS)
{
	Relation view = open_own_view(fcinfo, "cbo.enable_rewrite()");
	Oid relid = RelationGetRelid(view);
	int64 staleness = staleness_from(PG_GETARG_DATUM(1));
	const Definition *definition = certify_wait_for_definition(relid);
	const char *flaw = terms_flaw(relid, definition, staleness);

	if (flaw == NULL)
		flaw = certify_hidden_rows(relid, definition);
	if (flaw != NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		        errmsg("materialized view \"%s\" cannot be used for rewriting: %s",
		               RelationGetRelationName(view), flaw),
		        errhint("Offer a view that only joins, filters and groups tables."));
	terms_write(relid, staleness);

	const char *obstacle =
	    RelationIsPopulated(view) ? certify_by_comparing(relid) : "it is not populated";

	if (obstacle != NULL)
	{
		/* An earlier certificate still tells the view's age. */
		const ViewCertificate *earlier = view_store_certificate(relid);

		view_store_write(relid, definition, earlier);
		if (earlier == NULL || staleness == 0)
			ereport(NOTICE,
			        errmsg("materialized view \"%s\" is offered, but cannot be used yet: %s",
			               RelationGetRelationName(view), obstacle),
			        errhint("Run REFRESH MATERIALIZED VIEW."));
	}
	table_close(view, NoLock);
	PG_RETURN_VOID();
}

Datum
cbo_disable_rewrite(PG_FUNCTION_ARGS)
{
	Relation view = open_own_view(fcinfo, "cbo.disable_rewrite()");

	terms_write(RelationGetRelid(view), NOT_OFFERED);
	view_store_write(RelationGetRelid(view), NULL, NULL);
	table_close(view, NoLock);
	PG_RETURN_VOID();
}

enum OfferColumn
{
	OFFER_STALENESS,
	OFFER_STATE,
	OFFER_REASON,
	OFFER_DATA_AS_OF,
	OFFER_USES,
	OFFER_MISSES,
	OFFER_LAST_USED,
	OFFER_COLUMNS
};

static const char *
state_of(Offer *offer, const char **reason)
{
	ResourceOwner locks = lock_scope_begin();
	Freshness freshness = freshness_check(offer, ~(TableSet) 0, INFINITY, false);
	bool is_allowed =
	    freshness.is_stale && freshness_check(offer, ~(TableSet) 0, INFINITY, true).is_by_allowance;

	lock_scope_end(locks, false);
	*reason = freshness.obstacle;
	if (freshness.obstacle == NULL)
		return "fresh";
	if (is_allowed)
		return "stale, allowed";
	return freshness.is_stale ? "stale" : "unusable";
}

static void
describe_state(Oid view, Datum *values, bool *nulls)
{
	Offer *offer = offer_of(view);
	const char *reason = "pg_cbo has not seen it refreshed";
	ViewUsage usage = usage_of(view);

	values[OFFER_STATE] =
	    CStringGetTextDatum(offer != NULL ? state_of(offer, &reason) : "unusable");
	values[OFFER_REASON] = reason != NULL ? CStringGetTextDatum(reason) : 0;
	nulls[OFFER_REASON] = reason == NULL;
	nulls[OFFER_DATA_AS_OF] = offer == NULL || offer->certificate == NULL;
	if (!nulls[OFFER_DATA_AS_OF])
		values[OFFER_DATA_AS_OF] = TimestampTzGetDatum(offer->certificate->as_of);
	values[OFFER_USES] = Int64GetDatum(usage.uses);
	values[OFFER_MISSES] = Int64GetDatum(usage.misses);
	values[OFFER_LAST_USED] = TimestampTzGetDatum(usage.last_used);
	nulls[OFFER_LAST_USED] = usage.uses == 0;
}

/* Only those who may read a view learn when its tables were written to. */
Datum
cbo_offer_of(PG_FUNCTION_ARGS)
{
	const ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	Oid view = PG_GETARG_OID(0);
	Interval staleness = {.time = terms_read(view)};
	Datum values[OFFER_COLUMNS] = {0};
	bool nulls[OFFER_COLUMNS] = {0};

	InitMaterializedSRF(fcinfo, 0);
	if (staleness.time == NOT_OFFERED)
		return 0;
	values[OFFER_STALENESS] = IntervalPGetDatum(&staleness);
	if (pg_class_aclcheck(view, GetUserId(), ACL_SELECT) == ACLCHECK_OK)
		describe_state(view, values, nulls);
	else
		memset(nulls + OFFER_STATE, true, OFFER_COLUMNS - OFFER_STATE);
	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	return 0;
}
