# Writes random_intercepts.csv, from clmm in ordinal 2022.11.16.
# Run it from this folder, with the folder of reference data: Rscript random_intercepts.R DATA
library(ordinal)
library(splines)

soup <- read.csv(file.path(commandArgs(TRUE)[1], "survey/soup.csv"))
soup <- soup[soup$RESP <= 60, ]
number <- seq_len(nrow(soup))
soup <- transform(soup, SURENESS = ordered(SURENESS), x = sin(number) + RESP / 30, n = 1 + number %% 3)
soup <- transform(soup, o = x^2 / 4, RESP = factor(RESP), SITTING = factor(paste(RESP, DAY)))

# The links "cloglog" and "loglog" of clmm are each other's in clm, whose names we follow.
fits <- list(
  spline = clmm(SURENESS ~ offset(o) + PROD + ns(x, df = 2) + (1 | RESP), soup, link = "probit"),
  counts = clmm(SURENESS ~ PROD * x + (1 | RESP), soup[rep(number, soup$n), ], link = "cloglog"),
  numeric = clmm(SURENESS ~ PROD + DAY + (1 | RESP) + (1 | SITTING), soup),
  alone = clmm(SURENESS ~ (1 | RESP), soup, nAGQ = 7, link = "loglog")
)
lines <- function(case, what, values) data.frame(case, what, value = signif(unname(values), 8))
tables <- lapply(names(fits), function(case) {
  fit <- fits[[case]]
  table <- coef(summary(fit))
  slopes_first <- c(setdiff(seq_len(nrow(table)), 1:5), 1:5)
  rbind(
    lines(case, "log_likelihood", as.numeric(logLik(fit))),
    lines(case, "estimate", table[slopes_first, 1]),
    lines(case, "std_error", table[slopes_first, 2]),
    lines(case, "deviation", sort(sqrt(unlist(VarCorr(fit)))))
  )
})
fit <- fits$spline
# drop1 fails on a clmm with an offset, so its two smaller models are written out.
smaller <- list(
  clmm(SURENESS ~ offset(o) + ns(x, df = 2) + (1 | RESP), soup, link = "probit"),
  clmm(SURENESS ~ offset(o) + PROD + (1 | RESP), soup, link = "probit")
)
tables <- c(tables, list(
  lines("spline", "drop1", 2 * (fit$logLik - sapply(smaller, logLik))),
  lines("spline", "mode", ranef(fit)$RESP[1:12, 1]),
  lines("spline", "mode_error", sqrt(condVar(fit)$RESP[1:12, 1]))
))
write.csv(do.call(rbind, tables), "random_intercepts.csv", row.names = FALSE, quote = FALSE)
