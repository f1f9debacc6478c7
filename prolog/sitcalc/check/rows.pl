:- module(sitcalc_rows,
          [ without_constant_rows/4     % +Theory, +Clauses, -Others, -Tables
          ]).
:- use_module(library(apply), [maplist/2]).
:- use_module(library(lists), [member/2]).
:- use_module('../theory/theory', [declared_name/4]).
:- use_module('../language/distributions', [distribution/2]).

/** <module> Rows of constants, which are most of a large theory and need no check at loading
*/

%!  without_constant_rows(+Theory, +Clauses, -Others, -Tables) is det.
%   Leave out each row of a table that is all constants. It could have no fault but in the table's
%   name, which the row before it has too. Tables has the Name/Arity of those with no other rows.
without_constant_rows(Theory, Clauses, Others, Tables) :-
    other_clauses(Clauses, Theory, none, Others),
    findall(Table-Kind, table_kind(Theory, Others, Table, Kind), Found),
    sort(2, @>=, Found, VaryingFirst),
    sort(1, @<, VaryingFirst, Kinds),
    (   declared_name(Theory, option, _, 0)     % a directive or a dialect may have added rows
    ->  Tables = []
    ;   findall(Table, member(Table-constant, Kinds), Tables)
    ).

other_clauses([], _, _, []).
other_clauses([Clause|Clauses], Theory, Previous, Others) :-
    (   table_of(Clause, Table)
    ->  (   Table == Previous,
            is_constant_row(Theory, Clause)
        ->  Others = Rest
        ;   Others = [Clause|Rest]
        )
    ;   Table-Others = none-[Clause|Rest]
    ),
    other_clauses(Clauses, Theory, Table, Rest).

table_kind(Theory, Clauses, Table, Kind) :-
    member(Clause, Clauses),
    table_of(Clause, Table),
    ( is_constant_row(Theory, Clause) -> Kind = constant ; Kind = varying ).

table_of(clause(define(Head, _), _, _, _), Name/Arity) :-
    compound(Head),
    compound_name_arity(Head, Name, Arity).

is_constant_row(Theory, clause(define(_, Expression), Body, _, _)) :-
    Body == true,
    ground(Expression),
    (   Expression = categorical([Pair|Pairs])
    ->  constant_pairs([Pair|Pairs], Theory)
    ;   compound(Expression)
    ->  compound_name_arguments(Expression, Name, Parameters),
        length(Parameters, Arity),
        distribution(Name, Arity),
        \+ memberchk(Name, [categorical, mixture, multivariate_normal]),
        maplist(rational, Parameters)
    ;   is_constant(Theory, Expression)
    ).

constant_pairs([], _).
constant_pairs([::(Weight, Value)|Pairs], Theory) :-
    rational(Weight),
    is_constant(Theory, Value),
    constant_pairs(Pairs, Theory).

is_constant(Theory, Value) :-
    atomic(Value),
    \+ declared_name(Theory, _, Value, 0).
