/* A step of a join by Hive's formulas or PostgreSQL's, when cbo.estimator asks for them. */
#ifndef CBO_ESTIMATE_OTHER_MODELS_H
#define CBO_ESTIMATE_OTHER_MODELS_H

#include "estimate/containment.h"

typedef struct OtherModel OtherModel;

extern OtherModel *other_model_create(const JoinProblem *problem);

/* The forecast supplies what the models leave open: the conditions other than equalities. */
extern double other_model_rows(OtherModel *model, RelSet joined, double rows, const JoinStep *step,
                               double added_rows, const Forecast *forecast);

#endif
