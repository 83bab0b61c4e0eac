"""Every tuned number of the five forecasters, each with its reason.

"The tables" are the 18 of the chapter on mixed data, and a percentage is a change in their error.
A number whose reason gives no figure was set by hand, and not varied on its own.
A stored result goes stale when a number that its learner reads is changed.
"""

# Folds and held-out scores

#: Each fold trains a map, so the time is proportional to this.
FOLDS = 4
#: Groups and times are merged into at most this many blocks, five to a fold.
BLOCKS = 20
#: The held-out points that score a map, the points that forecast them, and a query's neighbours.
SAMPLE_SIZE = 2048
#: Losses that differ by less than this share are taken to be equal.
TOLERANCE = 0.002
#: An effect of this many standard errors is believed to 63%, and one of half as many to 6%.
STANDARD_ERRORS = 2.3

# Training rows and queries

#: A weight, a state's visits or an outcome is extreme beyond this many times the usual ones.
EXTREME = 10
#: A feature this many ranges beyond its training range is moved to the edge. With no margin,
#: moving one of several collinear features swamps the small differences that a map reads.
MARGIN = 0.15
#: The same for the trend: far enough for the next two years of a yearly table, not for -999.
TREND_MARGIN = 2.0
#: Rows are near copies if the next row is this many times as far. By chance, that holds for a
#: fifth of the rows in one dimension, and for fewer in more.
COPY_GAP = 5.0
#: Plausible values that stand in for a gap. Each costs a search.
FILLINGS = 32
#: `partial_fit` learns the map again when the rows have grown by this factor, so that all its fits
#: together cost three times the last one.
GROWTH = 1.5
#: The share of a number's bins that follows its size. With 0, rare large claims share one bin.
BINS_BY_SIZE = 0.25
#: The variance of a number's mean among its targets, beside 1 for all its thresholds.
MEAN_VARIANCE = 0.35
#: The thresholds of a number that the deep map learns to forecast, plus one.
BINS = 12
#: The share of an extrapolation that is added to the spread. With an unnamed year, 90% intervals
#: on eight later tables covered .76 at .15, .81 at .3 and .84 at .5, at about the same loss.
EXTRAPOLATION_SPREAD = 0.4
#: A trend of the logarithm needs a held-out squared error below this. With larger ones a few
#: cases get huge factors: on a log of batch jobs, the RMSE rose from 7.7 to 10.8.
LOG_VARIANCE = 0.2
#: If the outcome moves with time, half of the trend may lose this much on held-out rows and still
#: be kept. Those rows lie nearer than later ones will, on which it gained 15% where it lost 1-7%.
TREND_SLACK = 0.1

# DeepNCA and DeepNCARegressor

#: The coordinates of one fold's network.
WIDTH = 16
#: The queries of a batch. With twice as many rows, the tables took 44% longer and gained nothing.
BATCH_SIZE = 256
#: The size of Adam's step, and its weight decay. A step of .035 lost 9% on House prices.
LEARNING_RATE = 0.02
WEIGHT_DECAY = 0.1
#: The steps after which Adam's step is half as long.
HALVING_STEPS = 300
#: The most steps, over the root of the number of rows. On 5,000 rows of Bike sharing, four times
#: as many gained 1%.
STEPS = 12
#: The share of the loss that twice the steps, or the linear model, must save. With .004, the
#: linear model took half of the distance on Coupon, which lost 1%.
CLEAR_GAIN = 0.01
#: The group lasso's penalty, over the root of the features per row. A penalty that ignored the
#: number of features lost either .6% on the tables, or 9% on House prices, the widest.
SPARSITY = 0.075
#: The pieces of a column's piecewise-linear encoding (Gorishniy et al. 2022).
RAMPS = 4
#: As in Gower's distance, another category is farther away than a usual difference in a number.
MISMATCH = 2.2
#: The trees' depth and learning rate.
TREE_DEPTH = 5
TREE_RATE = 0.1

# Explanations and familiarity

#: A column of at most this many values, such as a treatment, is predicted from the other columns.
#: The time and memory of its tree grow with this.
FEW_VALUES = 20
#: The bits by which a split of such a column's tree must improve the likelihood. From 3 to 20, the
#: same untried actions are flagged, and with 3 the first call on Ames takes a third longer.
SPLIT_GAIN = 8.0

# StochasticNCA, StochasticNCARegressor and FusedNCA

#: Folds are fitted until they hold out this many points; FusedNCA's, half as many. So 4,000 rows
#: make two equal tasks, and the book's wafer fab scores as before with one fold.
HELD_OUT = 1800
#: The most features that a square map is fitted to, and half of FusedNCA's. With it, 5,000 columns
#: take a second or two, where a map of all would have 25 million entries.
MOST_FEATURES = 32
#: A feature is selected if a diagonal map gives it this share of the largest weight. Of a fab's
#: 106 columns, up to 88 keep some weight, and at most 24 so much.
LEAST_WEIGHT = 0.25
#: The length of a random start. With 2, fine stripes were found in three samples of six, not all.
START_LENGTH = 4
#: The L-BFGS steps of a fit to a fold. They take most of the time, which is proportional to this.
FOLD_STEPS = 20
#: Of fewer states than this, each often visited, nothing is chosen on held-out ones. Choosing
#: there raised the tandem queue's divergence at 1,000 observations by 16% to 37%.
FEW_STATES = 100
#: Beyond this many visits to each state, the penalty stops fading, since a map can overfit a few
#: exact states. Without it, the tandem queue's divergence at 100,000 visits is 15% to 20% higher.
MOST_VISITS = 300
#: Inside FusedNCA's logarithm, so that no mislabelled row costs more than 4.6.
LIKELIHOOD_FLOOR = 0.01
#: The fewest points that bring a metric of their own.
SMALLEST_GROUP = 20
