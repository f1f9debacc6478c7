:- module(sitcalc_simplify,
          [ simplified/3,               % +Operator, +Arguments, -Term
            rearranged/2                % +Term, +Other
          ]).
:- use_module(library(apply), [exclude/3, foldl/4, maplist/3, partition/4]).
:- use_module(library(lists), [append/3, list_to_set/2, member/2, select/3]).
:- use_module('../language/terms', [build/3]).
:- use_module('../language/values', [computed/3]).

/** <module> Making a regressed formula readable

Each rewrite keeps the value of a term in every world where it has one, and none makes a term
much larger. Together they turn `max(0, h - -2) =< 5` into `h =< 3`.
*/

%!  simplified(+Operator, +Arguments, -Term) is det.
%   Term is the simplest form of the application, given that Arguments are simplified.
simplified(Operator, Arguments, Term) :-
    build(Operator, Arguments, Built),
    (   Built = apply(Same, Terms),
        Same == Operator,
        rewrite(Operator, Terms, Simpler)
    ->  Term = Simpler
    ;   Term = Built
    ).

rewrite(Operator, Terms, Term) :-
    memberchk(Operator, [+, -, neg, *, /]),
    linear(apply(Operator, Terms), Sum),
    sum_term(Sum, Term).
rewrite(Extreme, Terms, Term) :-
    memberchk(Extreme, [min, max]),
    extreme(Extreme, Terms, Term).
rewrite(Order, [Left, Right], Term) :-
    flipped(Order, _),
    compared(Order, Left, Right, Term).
rewrite(not, [apply(Order, Sides)], apply(Opposite, Sides)) :-
    negated(Order, Opposite).
rewrite(if, [If, Then, Else], Term) :-
    conditional(If, Then, Else, Term).
rewrite(Junction, Terms, Term) :-
    memberchk(Junction, [and, or]),
    list_to_set(Terms, Distinct),
    foldl(absorb(Junction), Distinct, [], Kept),
    build(Junction, Kept, Term).
rewrite(in, [X, Only], Term) :-
    simplified(=, [X, Only], Term).
rewrite(mod, [Dividend, value(N)], apply(mod, [Term, value(N)])) :-
    linear(Dividend, sum(Addends, Constant)),
    select(apply(mod, [Inner, value(N)])-1, Addends, Others),
    sum_term(sum(Others, Constant), Rest),
    simplified(+, [Inner, Rest], Term).

%!  rearranged(+Term, +Other) is semidet.
%   The two differ only by like terms and the order of operands, as `h + 1` and `1 + h` do.
rearranged(Term, Other) :-
    ordered(Term, Same),
    ordered(Other, Same).

ordered(Term, Ordered) :-
    (   Term = apply(Operator, Arguments)
    ->  maplist(ordered, Arguments, Terms),
        ordered(Operator, Terms, Found)
    ;   Found = Term
    ),
    Ordered = Found.

ordered(Operator, Terms, Term) :-
    (   memberchk(Operator, [*, min, max, and, or])
    ->  msort(Terms, Sorted),
        Application = apply(Operator, Sorted)
    ;   flipped(Operator, Flipped),
        Terms = [Left, Right],
        Right @< Left
    ->  Application = apply(Flipped, [Right, Left])
    ;   Application = apply(Operator, Terms)
    ),
    linear(Application, sum(Addends, Constant)),
    msort(Addends, InOrder),
    sum_term(sum(InOrder, Constant), Term).

% Like terms. sum(Addends, Constant) has pairs Term-Coefficient, in the order of first mention.

linear(Term, sum(Addends, Constant)) :-
    add(1, Term, sum([], 0), sum(All, Constant)),
    exclude(is_cancelled, All, Addends).

is_cancelled(_-0).

add(K, value(N), sum(Addends, C0), sum(Addends, C)) :- rational(N), !, C is C0 + K * N.
add(K, apply(+, Terms), Sum0, Sum) :- !, foldl(add(K), Terms, Sum0, Sum).
add(K, apply(-, [A, B]), Sum0, Sum) :- !, add(K, A, Sum0, Sum1), add(K, apply(neg, [B]), Sum1, Sum).
add(K, apply(neg, [A]), Sum0, Sum) :- !, Minus is -K, add(Minus, A, Sum0, Sum).
add(K, apply(Operator, Terms), Sum0, Sum) :-
    scaled(Operator, Terms, Factor, Term),
    !,
    Scaled is K * Factor,
    add(Scaled, Term, Sum0, Sum).
add(K, Term, sum(Addends0, C), sum(Addends, C)) :-
    collect(Addends0, Term, K, Addends).

scaled(*, [value(N), Term], N, Term) :- rational(N).
scaled(*, [Term, value(N)], N, Term) :- rational(N).
scaled(/, [Term, value(N)], Factor, Term) :- rational(N), N =\= 0, Factor is 1 rdiv N.

collect([], Term, K, [Term-K]).
collect([Other-K0|Addends], Term, K, Collected) :-
    (   Other == Term
    ->  Total is K0 + K,
        Collected = [Term-Total|Addends]
    ;   Collected = [Other-K0|Rest],
        collect(Addends, Term, K, Rest)
    ).

sum_term(sum([], Constant), value(Constant)).
sum_term(sum([First-K|Addends], Constant), Term) :-
    (   K < 0,
        Constant > 0
    ->  foldl(plus_addend, [First-K|Addends], value(Constant), Term)
    ;   multiple(K, First, Start),
        foldl(plus_addend, Addends, Start, Variable),
        plus_addend(value(1)-Constant, Variable, Term)
    ).

plus_addend(Addend-K, Sum, Term) :-
    Size is abs(K),
    multiple(Size, Addend, Multiple),
    (   K =:= 0
    ->  Term = Sum
    ;   K < 0
    ->  Term = apply(-, [Sum, Multiple])
    ;   Term = apply(+, [Sum, Multiple])
    ).

multiple(1, Term, Term) :- !.
multiple(-1, Term, apply(neg, [Term])) :- !.
multiple(K, Term, Multiple) :- build(*, [value(K), Term], Multiple).

% Clamps. A shifted clamp inside another merges with it, so any number of moves leave just one.

extreme(Extreme, Terms, Term) :-
    foldl(candidates(Extreme), Terms, Candidates, []),
    partition(is_number, Candidates, Numbers, Others),
    list_to_set(Others, Distinct),
    (   Numbers == []
    ->  Arguments = Distinct
    ;   build(Extreme, Numbers, Bound),
        Arguments = [Bound|Distinct]
    ),
    (   Arguments = [Term]
    ->  true
    ;   Term = apply(Extreme, Arguments)
    ).

is_number(value(N)) :- rational(N).

candidates(Extreme, Term, Candidates, Rest) :-
    (   linear(Term, sum([apply(Extreme, Inner)-1], Shift))
    ->  maplist(shifted(Shift), Inner, Shifted),
        append(Shifted, Rest, Candidates)
    ;   Candidates = [Term|Rest]
    ).

shifted(Shift, Term, Shifted) :-
    simplified(+, [Term, value(Shift)], Shifted).

% Comparisons. One unknown is solved for, through clamps and through choices among constants.

flipped(=, =).
flipped(\=, \=).
flipped(<, >).
flipped(>, <).
flipped(=<, >=).
flipped(>=, =<).

negated(=, \=).
negated(\=, =).
negated(<, >=).
negated(>=, <).
negated(>, =<).
negated(=<, >).

compared(Order, Left, value(Symbol), Term) :-
    \+ rational(Symbol),
    !,
    chosen(Left, Order, Symbol, Term).
compared(Order, Left, Right, Term) :-
    \+ ( Left = value(Symbol), \+ rational(Symbol) ),
    linear(apply(-, [Left, Right]), sum(Addends, Constant)),
    (   Addends == []
    ->  build(Order, [value(Constant), value(0)], Term)
    ;   Addends = [X-K],
        Bound is -Constant rdiv K,
        (   K > 0
        ->  solved(X, Order, Bound, Term)
        ;   flipped(Order, Flipped),
            solved(X, Flipped, Bound, Term)
        )
    ).

solved(X, Order, Bound, Term) :-
    (   X = apply(Extreme, [value(Limit), Inner]),
        rational(Limit),
        compare(Side, Limit, Bound),
        clamped(Extreme, Order, Side, Outcome)
    ->  (   Outcome = value(_)
        ->  Term = Outcome
        ;   simplified(Outcome, [Inner, value(Bound)], Term)
        )
    ;   chosen(X, Order, Bound, Term)
    ->  true
    ;   Term = apply(Order, [X, value(Bound)])
    ).

% `max(Limit, X) Order Bound` is `X Outcome Bound`, or a truth value. Side compares Limit to Bound.
clamped(max, Order, <, Order).
clamped(max, Order, =, Outcome) :-
    memberchk(Order-Outcome,
              [(=)-(=<), (\=)-(>), (<)-value(false), (=<)-(=<), (>)-(>), (>=)-value(true)]).
clamped(max, Order, >, value(Truth)) :-
    computed(Order, [1, 0], Truth).
clamped(min, Order, Side, Outcome) :-
    flipped(Order, Mirrored),
    flipped(Side, OtherSide),
    clamped(max, Mirrored, OtherSide, Found),
    (   flipped(Found, Outcome)
    ->  true
    ;   Outcome = Found
    ).

chosen(apply(if, [If, value(A), value(B)]), Order, Bound, Term) :-
    computed(Order, [A, Bound], Then),
    computed(Order, [B, Bound], Else),
    simplified(if, [If, value(Then), value(Else)], Term).
chosen(apply(case, [Key|Rows]), Order, Bound, Term) :-
    passing(Rows, Order, Bound, Members),
    (   Members == []
    ->  Term = value(false)
    ;   simplified(in, [Key|Members], Term)
    ).

passing([fault(_, _)], _, _, []).
passing([Match, value(Value)|Rows], Order, Bound, Members) :-
    computed(Order, [Value, Bound], Truth),
    (   Truth == true
    ->  Members = [Match|Others]
    ;   Members = Others
    ),
    passing(Rows, Order, Bound, Others).

% Connectives

conditional(If, value(true), value(false), If).
conditional(If, value(false), value(true), Term) :- simplified(not, [If], Term).

% Of two bounds on one side of one term, `and` keeps the tighter and `or` the looser.
absorb(Junction, Term, Kept0, Kept) :-
    (   member(Other, Kept0),
        makes_redundant(Junction, Other, Term)
    ->  Kept = Kept0
    ;   exclude(makes_redundant(Junction, Term), Kept0, Others),
        append(Others, [Term], Kept)
    ).

makes_redundant(and, A, B) :- entails(A, B).
makes_redundant(or, A, B) :- entails(B, A).

entails(apply(Order, [X, value(A)]), apply(Other, [X, value(B)])) :-
    (   Order == (=)
    ->  flipped(Other, _)
    ;   memberchk(Order-Other, [(<)-(<), (<)-(=<), (=<)-(=<), (=<)-(<),
                                (>)-(>), (>)-(>=), (>=)-(>=), (>=)-(>)])
    ),
    computed(Other, [A, B], true).
