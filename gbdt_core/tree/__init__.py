"""Grow one regression tree from the rows' gradients and hessians.

An *input* is a column of the matrix [row, input] that the trees learn from: a number, or the code
of a category's level. A *feature* is an input as the split search sees it, in one byte for each
row. An input has one feature, unless it is a category with more levels than a byte can hold. A
*bin* is one value of that byte: a range of numbers, a level, or the missing values.

The stages, in order:

1. `bins` turns inputs into bins, once for a whole fit. `columns` holds them feature by feature and
   `layout` row by row, and `features` describes them.
2. `params` holds the limits on a tree, and rounds its gradients to integers, whose sums are exact.
3. `histogram` sums the gradients and hessians of a node's rows in every bin, or in the few bins of
   a coarse `grid`.
4. `split` finds the node's best split in that histogram, by the `gain` of a number's `thresholds`
   and of sets of a category's `levels`. `screening` does so on the grid, and `sides` writes the
   split into the node.
5. `partition` sends the node's rows to its children.
6. `nodes` records the splits, and gives the finished `Tree` its values.

`grower` runs stages 2 to 6 for each tree, in a `workspace`. It is the place to start reading.
"""
