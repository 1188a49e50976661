/* The cost model. */
#include "search/cost.h"

void
cost_scan(const CostModel *model, const JoinGraph *graph, int rel, JoinTree *scan)
{
	const GraphRel *source = &graph->rels[rel];

	*scan = (JoinTree){.set = relset_of(rel),
	                   .hash_neighbors = source->hash_neighbors,
	                   .lateral = source->lateral,
	                   .rows = source->rows,
	                   .width = source->width,
	                   .cost = model->extended ? source->scan_cost : 0,
	                   .rel = rel,
	                   .method = METHOD_SCAN};
}

bool
cost_join(const CostModel *model, const JoinGraph *graph, const JoinPair *pair, JoinTree *best)
{
	double cost = pair->left->cost + pair->right->cost + pair->left->rows + pair->right->rows;

	if (cost >= best->cost)
		return false;
	best->cost = cost;
	best->rel = -1;
	best->method = METHOD_ANY;
	best->kind = pair->kind;
	best->outer = pair->left;
	best->inner = pair->right;
	return true;
}
