// Every kernel. This is compiled once for each kind of CPU, with its NAME and its LANES.
#include "attention.h"
#include "formula.h"
#include "log_matmul.h"
#include "matmul.h"
#include "movement.h"
#include "project.h"
#include "rows.h"
#include "sort.h"
#include "sums.h"
#include "sweep.h"
#include "sweep_backward.h"

#define TEXT(name) #name
#define TABLE(name) name##_kernels
#define TABLE_OF(name) TABLE(name)
#define TEXT_OF(name) TEXT(name)

const Kernels TABLE_OF(NAME) = {
    TEXT_OF(NAME),
    LANES,
    FUNCTION_NAMES,
    {
        [FILL] = {fill, 0},
        [CLEAR] = {clear, 0},
        [COPY] = {copy, 0},
        [GATHER] = {gather, 0},
        [SCATTER] = {scatter, groups_need},
        [GATHER_COLUMNS] = {gather_columns, 0},
        [SCATTER_COLUMNS] = {scatter_columns, scatter_columns_needs},
        [MAXIMUM] = {maximum, groups_need},
        [MAXIMUM_BACKWARD] = {maximum_backward, groups_need},
        [DROPOUT] = {dropout, 0},
        [SUM_ROWS] = {sum_rows, sum_rows_needs},
        [SUM_COLUMNS] = {sum_columns, 0},
        [TOTAL] = {total, total_needs},
        [REDUCE] = {reduce, 0},
        [CUMSUM] = {cumsum, 0},
        [SORT] = {sort, sort_needs},
        [SOFTMAX] = {softmax, 0},
        [SOFTMAX_BACKWARD] = {softmax_backward, 0},
        [NORMALIZE] = {normalize, 0},
        [NORMALIZE_BACKWARD] = {normalize_backward, 0},
        [PICK_CLASSES] = {pick_classes, 0},
        [EVALUATE] = {evaluate, evaluate_needs},
        [PACK] = {pack, 0},
        [QUANTIZE] = {quantize, 0},
        [PACK_PAIRS] = {pack_pairs, 0},
        [PROJECT] = {project, project_needs},
        [MATMUL] = {matmul, matmul_needs},
        [MATMUL_EACH] = {matmul_each, matmul_each_needs},
        [SWEEP] = {sweep_forward, sweep_needs},
        [SWEEP_BACKWARD] = {sweep_backward, sweep_backward_needs},
        [ATTEND] = {attend, attend_needs},
        [LOG_MATMUL] = {log_matmul, log_matmul_needs},
    },
};
