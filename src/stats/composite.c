/* ALTER TYPE can change what a stored composite value means, while its type keeps its OID. */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "stats/composite.h"

typedef struct Shape
{
	List *composites;
	uint32 hash;
} Shape;

static void add_type(Shape *shape, Oid type);

static void
add_fields(Shape *shape, Oid type)
{
	Oid relid = get_typ_typrelid(type);

	if (list_member_oid(shape->composites, relid))
		return;
	shape->composites = lappend_oid(shape->composites, relid);

	TupleDesc fields = lookup_rowtype_tupdesc_copy(type, -1);

	/* A dropped field keeps its place, with an invalid type. */
	for (int i = 0; i < fields->natts; i++)
	{
		const FormData_pg_attribute *field = TupleDescAttr(fields, i);

		shape->hash = hash_combine(shape->hash, murmurhash32(field->atttypid));
		shape->hash = hash_combine(shape->hash, murmurhash32(field->attcollation));
		add_type(shape, field->atttypid);
	}
	FreeTupleDesc(fields);
}

static void
add_type(Shape *shape, Oid type)
{
	check_stack_depth();
	if (type < FirstNormalObjectId)
		return;
	switch (get_typtype(type))
	{
		case TYPTYPE_COMPOSITE:
			add_fields(shape, type);
			break;
		case TYPTYPE_DOMAIN:
			add_type(shape, getBaseType(type));
			break;
		case TYPTYPE_MULTIRANGE:
			add_type(shape, get_multirange_range(type));
			break;
		case TYPTYPE_RANGE:
			add_type(shape, get_range_subtype(type));
			break;
		default:
			add_type(shape, get_element_type(type));
	}
}

List *
composites_in(Oid type)
{
	Shape shape = {0};

	add_type(&shape, type);
	return shape.composites;
}

int32
typmod_with_composites(const FormData_pg_attribute *column)
{
	Shape shape = {0};

	add_type(&shape, column->atttypid);
	list_free(shape.composites);
	return (int32) ((uint32) column->atttypmod ^ shape.hash);
}
