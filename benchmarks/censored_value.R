# grf's and lmtp's doubly robust values on the two synthetic cohorts of tests/evaluate/test_references.py.
#
#   Rscript benchmarks/censored_value.R [SEED] > tests/reference/censored_value.json
#
# Run it from the repository's root. It needs grf, lmtp and jsonlite.

seed <- c(commandArgs(TRUE), "0")[1]
stopifnot(system2(".venv/bin/python", c("tests/evaluate/test_references.py", tempdir(), seed)) == 0)
one <- read.csv(file.path(tempdir(), "one_decision.csv"))
two <- read.csv(file.path(tempdir(), "two_decisions.csv"))
set.seed(1)

# A rule gains the mean of the doubly robust scores of those whom it treats, over treating nobody.
gains <- function(target) {
  forest <- grf::causal_survival_forest(
    one[c("frailty", "marker")], one$months, one$a, one$dead,
    target = target, horizon = 18, failure.times = seq(0, 18.1, 0.1), num.threads = 1
  )
  lapply(list(always = 1, by_marker = one$marker > 0), function(treated) {
    scores <- treated * grf::get_scores(forest)
    list(estimate = mean(scores), se = sd(scores) / sqrt(length(scores)))
  })
}

# One row for each patient, with whether they were followed through each half year and were dead by its end.
wide <- two[c("burden_1", "a_1", "burden_2", "a_2")]
for (k in 1:2) {
  lost <- two$dead == 0 & two$months < 6 * k
  wide[[paste0("followed_", k)]] <- as.numeric(!lost)
  wide[[paste0("dead_", k)]] <- ifelse(lost, NA, as.numeric(two$dead == 1 & two$months < 6 * k))
}
alive <- function(shift) {
  fit <- lmtp::lmtp_tmle(
    wide, trt = c("a_1", "a_2"), outcome = c("dead_1", "dead_2"), cens = c("followed_1", "followed_2"),
    time_vary = list("burden_1", "burden_2"), shift = shift, mtp = FALSE, outcome_type = "survival",
    learners_outcome = "SL.glm.interaction", learners_trt = "SL.glm.interaction", folds = 5
  )
  list(estimate = fit$estimate@x, se = fit$estimate@std_error)
}
suppressMessages(library(SuperLearner))
by_burden <- function(data, trt) as.numeric(data[[sub("a", "burden", trt)]] > 0)

cat(jsonlite::toJSON(auto_unbox = TRUE, digits = 8, pretty = TRUE, list(
  software = paste0(R.version.string, "; grf ", packageVersion("grf"), "; lmtp ", packageVersion("lmtp")),
  mean_months = list(one_decision = mean(one$months), two_decisions = mean(two$months)),
  grf = list(mean_survival = gains("RMST"), alive_at_horizon = gains("survival.probability")),
  lmtp = lapply(list(never = lmtp::static_binary_off, always = lmtp::static_binary_on, by_burden = by_burden), alive)
)), "\n", sep = "")
