:- module(sitcalc_constructs,
          [ construct/3,                % +Theory, ?Written, -Construct
            prepare_constructs/1,       % +Theory
            unsupported_in/3            % +Theory, +Program, -Problem
          ]).
:- use_module('../theory/problems', [refuse/1]).
:- use_module('../theory/theory', [declares/3]).
:- use_module(styles, [unsupported/2]).
:- use_module('dialects/notes', [noted/2]).

/** <module> The spellings of Golog's programs

Every spelling is accepted in every dialect. A theory's own actions and procedures come first.
*/

%!  construct(+Theory, ?Written, -Construct) is det.
%   Construct has a clause in transitions.pl. IndiGolog has no `no_op`, and its theories may rely on
%   that: there it blocks.
construct(Theory, Written, Construct) :-
    (   var(Written)
    ->  Construct = action(Written)
    ;   ( Written = [_|_] ; Written == [] )
    ->  Construct = Written
    ;   ( Theory:'$kind'(Written, Kind) -> true ; new_kind(Theory, Written, Kind) ),
        of_kind(Kind, Theory, Written, Construct)
    ).

of_kind(procedure, _, Written, call(Written)).
of_kind(action, _, Written, action(Written)).
of_kind(undefined, _, Written, undefined(Written)).
of_kind(construct, Theory, Written, Construct) :-
    (   spelling(Written, Same)
    ->  Construct = Same
    ;   Written = pickBest(Name, Range, Program)
    ->  range(Theory, Range, Values),
        Construct = pi(Name, Values, Program)
    ;   is_unsupported(Written, Problem)
    ->  refuse(Problem)
    ;   refuse(not_program(Written, Theory))
    ).

new_kind(Theory, Written, Kind) :-
    functor(Written, Name, Arity),
    functor(General, Name, Arity),
    (   declares(Theory, predicate, proc(_, _)),
        \+ \+ clause(Theory:proc(General, _), _)
    ->  Kind = procedure
    ;   declares(Theory, action, Written)
    ->  Kind = action
    ;   Written == no_op,
        noted(Theory, dialect(indigolog))
    ->  Kind = undefined
    ;   Kind = construct
    ),
    assertz(Theory:'$kind'(General, Kind)).

%!  prepare_constructs(+Theory) is det.
%   To be called before construct/3, which keeps the kind of each name in the theory.
prepare_constructs(Theory) :-
    dynamic(Theory:'$kind'/2).

range(Theory, Range, Values) :-
    (   \+ is_list(Range),
        declares(Theory, predicate, range(_, _)),
        Theory:range(Range, Listed)
    ->  Values = Listed
    ;   Values = Range
    ).

spelling(nil, nil).
spelling(no_op, []).
spelling(A : B, [A, B]).
spelling((A, B), [A, B]).
spelling(?(P), ?(P)).
spelling(fail, ?(false)).
spelling(stop, ?(false)).
spelling(ndet(A, B), ndet(A, B)).
spelling(#(A, B), ndet(A, B)).
spelling(A / B, ndet(A, B)).
spelling(wndet(A, B), wndet(A, B)).
spelling(pi(Names, E), Pick) :- pick(Names, E, Pick).
spelling(pi(Name, Domain, E), pi(Name, Domain, E)) :- \+ subsumes_term(r(_), Name).
spelling(for(Name, Domain, E), for(Name, Domain, E)).
spelling(star(E), star(E)).
spelling(star(E, N), star(E, N)).
spelling(if(P, A), if(P, A, [])).
spelling(if(P, A, B), if(P, A, B)).
spelling(while(P, E), while(P, E)).
spelling(gexec(P, E), gexec(P, E)).
spelling(goal(Won, E, Lost, Recovery), goal(Won, E, Lost, Recovery)).
spelling(conc(A, B), conc(A, B)).
spelling(A // B, conc(A, B)).
spelling(pconc(A, B), pconc(A, B)).
spelling(A >> B, pconc(A, B)).
spelling(iconc(E), iconc(E)).
spelling(rrobin(Es), rrobin(Es)).
spelling(search(E), search(E)).
spelling(search(E, Message), search(E, Message)).
spelling(branch_on(P), branch_on(P)).
spelling(interrupt(P, E), interrupt([], P, E)).
spelling(interrupt(Names, P, E), interrupt(Names, P, E)).
spelling(prioritized_interrupts(Es), prioritized_interrupts(Es)).
% What a step leaves of a construct.
spelling('$rest'(Construct), Construct).

% IndiGolog picks the last of a list first.
pick(Names, E, Pick) :-
    (   subsumes_term((_, _), Names)
    ->  Names = (Name, Domain),
        Pick = pi(Name, Domain, E)
    ;   subsumes_term([_|_], Names)
    ->  Names = [First|Others],
        pick(Others, pi(First, E), Pick)
    ;   Pick = pi(Names, E)
    ).

is_unsupported(Written, unsupported_construct(Name/Arity, Reason)) :-
    functor(Written, Name, Arity),
    unsupported(Name/Arity, Reason).

%!  unsupported_in(+Theory, +Program, -Problem) is nondet.
%   Problem is with a construct of Program that a run would be refused or blocked at.
unsupported_in(Theory, Program, Problem) :-
    prepare_constructs(Theory),
    catch(construct(Theory, Program, Construct), sitcalc(_, Refused), true),
    (   nonvar(Refused)
    ->  Refused = unsupported_construct(_, _),
        Problem = Refused
    ;   Construct == ?(wait_exog_action),
        noted(Theory, dialect(indigolog))
    ->  Problem = unsupported_construct(wait_exog_action/0, environment)
    ;   Construct = undefined(Name)
    ->  Problem = blocks(Name)
    ;   part(Construct, Part),
        unsupported_in(Theory, Part, Problem)
    ).

part([First|Others], Part) :- ( Part = First ; Part = Others ).
part(Construct, Part) :-
    compound(Construct),
    compound_name_arity(Construct, Name, Arity),
    (   memberchk(Name, [ndet, wndet, conc, pconc, iconc, rrobin, prioritized_interrupts])
    ->  arg(_, Construct, Part)
    ;   memberchk(Name, [pi, for, while, gexec, interrupt])
    ->  arg(Arity, Construct, Part)
    ;   memberchk(Name, [star, search])
    ->  arg(1, Construct, Part)
    ;   memberchk(Construct, [if(_, A, B), goal(_, A, _, B)]),
        ( Part = A ; Part = B )
    ).
