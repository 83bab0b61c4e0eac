"""The tuned numbers of the five forecasters, each with what was measured when it was varied.

"The tables" are the 18 of the chapter on mixed data, and a percentage is a change in their error.
Another seed moved their mean by under .1%, and one table by up to 2%. Sick, with its rare class,
makes up much of most changes. "The later tables" are the eight of the chapter on later rows.
Bounds on time and memory, the ladders that a fit searches, and the thresholds of a single rule are
named where they are used. A stored result goes stale when a number that it rests on is changed.
"""

# Folds and held-out scores

#: Each fold is a task for a thread. With 2, the tables lost .2% and a fit was no quicker.
FOLDS = 4
#: Groups and times are merged into at most this many blocks, so that a state has few points. On 60
#: groups, 8 and 40 blocks gave the same error to .4%.
BLOCKS = 20
#: The held-out points that score a map, and a query's neighbours. With half, the tables lost .4%.
SAMPLE_SIZE = 2048
#: Losses that differ by less than this share are taken to be equal. With .01, the tables lost 1.3%.
TOLERANCE = 0.002
#: An effect of this many standard errors is believed to 63%, and one of half as many to 6%. With
#: 3.5, the deep regressor's skill on the outside fab fell from .73 to .72.
STANDARD_ERRORS = 2.3

# Training rows and queries

#: A weight, a state's visits or an outcome is extreme beyond this many times the usual ones. With
#: no cap, three heavy rows raised the error by half. With 5, 7% of lognormal samples had outliers.
EXTREME = 10
#: A feature this many ranges beyond its training range is moved to the edge. With 0, collinear
#: features lost 37%; with no edge, a drifting feature lost 96%.
MARGIN = 0.15
#: Rows are near copies if the next row is this many times as far. With 2.5, independent rows of one
#: column passed for copies in 72% of samples; with 10, copies .05 deviations apart were missed.
COPY_GAP = 5.0
#: Plausible values that stand in for a gap. Each costs a search. With 8, the error rose by 4%, and
#: 90% intervals covered .85.
FILLINGS = 32
#: `partial_fit` learns the map again when the rows have grown by this factor. On a stream, 1.25
#: gained 2% for 58% more time, and 2 lost 4%.
GROWTH = 1.5
#: The share of a number's bins that follows its size. With 0, rare large claims share one bin, and
#: the stochastic regressor's error on them rose by 13%, which is one standard error.
BINS_BY_SIZE = 0.25
#: The variance of a number's mean among its targets, beside 1 for all its thresholds. With 0, both
#: regressors' error on rare large claims rose by 21%.
MEAN_VARIANCE = 0.35
#: The thresholds of a number that the deep map learns to forecast, plus one. On four tables, 6 and
#: 24 moved the pinball loss by 1%, up and down.
BINS = 12

# The trend and the spread

#: `MARGIN` for the trend: far enough for the next years of a yearly table, and not for -999. With
#: .5 the later tables lost 6%; from 1 to 10 they did alike.
TREND_MARGIN = 2.0
#: If the outcome moves with time, a trend may lose this much on held-out rows and still be kept,
#: since later rows lie farther out. With 0, one of the later tables lost 10%.
TREND_SLACK = 0.1
#: How much the pinball loss, the RMSE and the pinball loss of the ranks count in choosing a trend.
#: Without the ranks, a log of batch jobs took one that raised its Brier score from .123 to .138.
TREND_LOSS_WEIGHTS = 0.4, 0.4, 0.2
#: What the neighbours keep of their weight if a trend leaves them only noise. Trying this saved 7%
#: on one of the later tables.
NEIGHBOURS_SHARE = 0.25
#: A trend of the logarithm needs a held-out squared error below this. With no limit, a few cases
#: get huge factors: on a log of batch jobs, the RMSE rose from 7.4 to 10.5.
LOG_VARIANCE = 0.2
#: The share of an extrapolation that is added to the spread. With an unnamed year, 90% intervals on
#: the later tables covered .71 at 0, .84 at .4 and .89 at .8, and the loss was least at .4.
EXTRAPOLATION_SPREAD = 0.4

# DeepNCA and DeepNCARegressor

#: The coordinates of one fold's network. With 4, the tables lost .9%.
WIDTH = 16
#: The rows of a batch. With 128, the tables lost .9%.
BATCH_SIZE = 256
#: The size of Adam's first step. With .03, House prices lost 2% and the others gained little.
LEARNING_RATE = 0.02
#: The steps after which Adam's step is half as long, and batches hold near points. If the step
#: never falls, the tables lose .7%.
HALVING_STEPS = 300
#: With no weight decay, House prices and Cylinder bands, which are short and wide, lost 2%.
WEIGHT_DECAY = 0.1
#: The most steps, over the root of the number of rows. With 6, Bike sharing lost 1%.
STEPS = 12
#: The share of the loss that twice the steps, or the linear model, must save. With .004, four wide
#: tables took 13% longer and gained nothing.
CLEAR_GAIN = 0.01
#: The group lasso's penalty, over the loss and the root of the features per row. With 0, the tables
#: lost .6%, and House prices 17% on two splits.
SPARSITY = 0.075
#: The pieces of a column's piecewise-linear encoding (Gorishniy et al. 2022). With none, all of
#: Bike sharing lost 2%. With 8, the five large tables lost 1% and took 15% longer.
RAMPS = 4
#: The trees' depth and learning rate. With 3, the tables lost 1%; with .2, they lost .8%.
TREE_DEPTH = 5
TREE_RATE = 0.1
#: The share of the features that a level chooses among. With the root of their number, as in a
#: random forest, the skill on three events of the outside fab fell from .62 to .51.
TREE_FEATURES = 0.35

# Familiarity

#: A column of at most this many values, such as a treatment, is predicted from the other columns.
#: With 5, the first `familiarity` on Ames takes half as long, but fewer columns are checked so.
FEW_VALUES = 20

# StochasticNCA, StochasticNCARegressor and FusedNCA

#: Folds are fitted until they hold out this many points; FusedNCA's, half as many. With 900,
#: stochastic NCA's skill on seven events of the outside fab fell from .50 to .30.
HELD_OUT = 1800
#: The most features that a square map is fitted to, and half of FusedNCA's. With it, 5,000 columns
#: take a second or two, where a map of all would have 25 million entries.
MOST_FEATURES = 32
#: The length of a random start. With 2, fine stripes were found in three samples of eight, not all.
START_LENGTH = 4
#: The L-BFGS steps of a fit to a fold, which take most of the time. With 10, the skill on one
#: series of the outside fab fell from .39 to .14.
FOLD_STEPS = 20
#: Of fewer states than this, each often visited, nothing is chosen on held-out ones. Choosing there
#: raised the tandem queue's divergence at 1,000 observations by up to 38%.
FEW_STATES = 100
#: Beyond this many visits to each state, the penalty stops fading, since a map can overfit a few
#: exact states. Without it, the tandem queue's divergence at 100,000 visits is 10% to 23% higher.
MOST_VISITS = 300
#: Inside FusedNCA's logarithm, so that no mislabelled row costs more than 4.6. With 1e-6, the Brier
#: score on 13 sets of Table 1 rose from .205 to .214.
LIKELIHOOD_FLOOR = 0.01
#: The fewest points that bring a metric of their own. With 1, the accuracy on synthetic regions
#: fell from .91 to .90.
SMALLEST_GROUP = 20
