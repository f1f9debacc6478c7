:- module(sitcalc_distributions,
          [ distribution/2,             % ?Name, ?Arity
            is_distribution/1,          % +Term
            violated/3,                 % +Name, +Parameters, -Demand
            can_draw/3                  % +Name, +Parameters, -Value
          ]).
:- use_module(library(apply), [maplist/3]).
:- use_module(library(lists), [member/2]).

/** <module> The distributions that a theory may name

A new family needs a row of family/3 here, and one in `steps/families.py`, which has its density.
*/

%   family(?Dist, ?Draws, ?Demands)
%   For `check`, which looks at the parameters that are numbers. Draws has pairs Value-Unless for
%   some of its values, with '$real' for those of a density. Demands has pairs Words-Test.
family(uniform(Low, High), ['$real'-(Low == High)], ["its low end first"-(Low =< High)]).
family(normal(_, S), ['$real'-(S == 0)], ["a spread that is not negative"-(S >= 0)]).
family(laplace(_, S), ['$real'-(S == 0)], ["a spread that is not negative"-(S >= 0)]).
family(student_t(N, _, S), ['$real'-(S == 0)],
       ["positive degrees of freedom"-(N > 0), "a spread that is not negative"-(S >= 0)]).
family(von_mises(_, K), ['$real'-false], ["a concentration that is not negative"-(K >= 0)]).
family(exponential(Rate), ['$real'-false], ["a positive first argument"-(Rate > 0)]).
family(gamma(K, S), ['$real'-(S == 0)],
       ["a spread that is not negative"-(S >= 0), "a positive first argument"-(K > 0)]).
family(beta(A, B), ['$real'-false],
       ["a positive first argument"-(A > 0), "a positive second argument"-(B > 0)]).
family(discrete_uniform(Low, High), [Low-false, High-false],
       [ "its low end first"-(Low =< High),
         "two integers"-integer(Low), "two integers"-integer(High)
       ]).
family(bernoulli(P), [true-(P == 0), false-(P == 1)],
       ["a probability from 0 to 1"-(0 =< P, P =< 1)]).
family(binomial(N, P), [0-(P == 1)],
       ["a count"-(integer(N), N >= 0), "a probability from 0 to 1"-(0 =< P, P =< 1)]).
family(geometric(P), [0-false], ["a probability above 0, up to 1"-(0 < P, P =< 1)]).
family(poisson(Mean), [0-false], ["a mean that is not negative"-(Mean >= 0)]).

term_expansion(families, Rows) :-
    findall(distribution(Name, Arity), ( family(Dist, _, _), functor(Dist, Name, Arity) ), Rows).

%!  distribution(?Name, ?Arity) is nondet.
families.
distribution(categorical, 1).
distribution(mixture, 1).
distribution(truncated, 3).
distribution(multivariate_normal, 2).

%!  is_distribution(+Term) is semidet.
%   Term is random in some branch, and not a plain expression.
is_distribution(apply(Operator, Arguments)) :-
    (   distribution(Operator, _)
    ->  true
    ;   memberchk(Operator, [if, case]),
        member(Argument, Arguments),
        is_distribution(Argument)
    ->  true
    ).

%!  violated(+Name, +Parameters, -Demand) is nondet.
%   The numbers among Parameters do not meet Demand.
violated(Name, Parameters, Demand) :-
    member_of_family(Name, Parameters, _, Demands),
    member(Demand-Test, Demands),
    ground(Test),
    \+ Test.

%!  can_draw(+Name, +Parameters, -Value) is nondet.
%   Value is one that the Dist can give, or '$real' if it has a density.
can_draw(Name, Parameters, Value) :-
    member_of_family(Name, Parameters, Draws, _),
    member(Value-Unless, Draws),
    nonvar(Value),
    \+ Unless.

member_of_family(Name, Parameters, Draws, Demands) :-
    atom(Name),
    maplist(number_or_open, Parameters, Numbers),
    Dist =.. [Name|Numbers],
    family(Dist, Draws, Demands).

number_or_open(Term, Number) :-
    ignore(Term = value(Number)).
