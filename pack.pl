name(sitcalc).
title('Degrees of belief in the situation calculus, by regression').
version('0.3.0').
keywords([situation_calculus, regression, probability, golog]).
requires(prolog >= '9').
pack_version(2).
