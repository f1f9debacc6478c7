:- module(sitcalc_irrationals,
          [ note_irrational/5,          % +Theory, +Written, +Term, +Rounded, -Decimal
            irrational/4,               % +Theory, +Decimal, -Written, -Term
            snapped/3                   % +Theory, +Number, -Snapped
          ]).

/** <module> The irrational constants in a theory's plain data

Plain Prolog has only rationals, so the fact `upright(pi / 2)` holds the nearest decimal. We note
what that decimal stands for, so that it is exact again when it enters a formula.
*/

%!  note_irrational(+Theory, +Written, +Term, +Rounded, -Decimal) is det.
%   Decimal is the number that stands for the internal Term, whose value is about Rounded.
note_irrational(Theory, Written, Term, Rounded, Decimal) :-
    snapped(Theory, Rounded, Decimal),
    (   (   abs(numerator(Decimal)) < 10^10      % sqrt(4) is just 2
        ;   irrational(Theory, Decimal, _, _)
        )
    ->  true
    ;   bucket(Decimal, Bucket),
        assertz(Theory:'$irrational'(Decimal, Bucket, Written, Term))
    ).

%!  irrational(+Theory, +Decimal, -Written, -Term) is semidet.
irrational(Theory, Decimal, Written, Term) :-
    Theory:'$irrational'(Decimal, _, Written, Term),
    !.

%!  snapped(+Theory, +Number, -Snapped) is det.
%   Two ways to one constant, as `pi / 2` and `90 * pi / 180`, may round it differently.
snapped(Theory, Number, Snapped) :-
    (   \+ \+ Theory:'$irrational'(_, _, _, _),
        rational(Number),
        \+ integer(Number),
        bucket(Number, Middle),
        between(-1, 1, Offset),
        Bucket is Middle + Offset,
        Theory:'$irrational'(Decimal, Bucket, _, _),
        abs(Decimal - Number) * 10^15 =< abs(Decimal)
    ->  Snapped = Decimal
    ;   Snapped = Number
    ).

bucket(Number, Bucket) :-
    Bucket is round(1.0e9 * (log(abs(numerator(Number))) - log(denominator(Number)))).
