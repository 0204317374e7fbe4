# R and glmnet, by the protocol of entrant.py.

suppressMessages(library(glmnet))
arguments <- commandArgs(trailingOnly = TRUE)
read <- function(name) {
  path <- file.path(arguments[2], name)
  readBin(path, "double", file.size(path) / 8)
}
y <- read("y")
x <- matrix(read("x"), length(y))
penalties <- read("penalties")
folds <- read("folds") + 1

glmnet.control(fdev = 0, devmax = 1)  # every penalty, with no early end
on_path <- function(fit, tolerance, ...) {
  fit(x, y, lambda = penalties, standardize = FALSE, thresh = tolerance, maxit = 1e8, ...)
}
kinds <- list(
  ols = function(tolerance) {
    fit <- .lm.fit(cbind(1, x), y)
    variance <- sum(fit$residuals^2) / (length(y) - fit$rank)
    c(fit$coefficients, sqrt(diag(chol2inv(fit$qr)) * variance))
  },
  lasso_path = function(tolerance) coef(on_path(glmnet, tolerance)),
  lasso_path_by_covariance = function(tolerance) {
    coef(on_path(glmnet, tolerance, type.gaussian = "covariance"))
  },
  lasso_cv = function(tolerance) {
    on_path(cv.glmnet, tolerance, foldid = folds, type.gaussian = "covariance")$cvm
  },
  logistic_path = function(tolerance) coef(on_path(glmnet, tolerance, family = "binomial"))
)

input <- file("stdin", "r")
while (length(line <- readLines(input, 1))) {
  start <- Sys.time()
  answer <- suppressWarnings(kinds[[arguments[1]]](as.numeric(line)))
  seconds <- as.numeric(Sys.time() - start, units = "secs")
  writeBin(as.vector(answer), file.path(arguments[2], "answer"))
  cat(seconds, "\n")
  flush(stdout())
}
