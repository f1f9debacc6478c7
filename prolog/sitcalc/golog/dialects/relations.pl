:- module(sitcalc_relations,
          [ state_of/2,                 % +FluentExtensionPairs, -State
            state_at/3,                 % +Theory, +Situation, -State
            extension_in/3,             % +State, +Fluent, -Extension
            extensions_at/4,            % +Theory, +Fluents, +Situation, -FluentExtensionPairs
            general_atom/2,             % ?Fluent, ?Atom
            relations_read/3,           % +Theory, +Goal, -Fluents
            symbolic_proof/4,           % +Theory, +Goal, +State, -Guards
            is_unchanged/3              % +Theory, +Atom, +Action
          ]).
:- use_module(library(apply), [exclude/3, maplist/3]).
:- use_module(library(lists), [list_to_set/2, member/2, reverse/2]).
:- use_module(library(solution_sequences), [distinct/2]).
:- use_module('../../language/enumerate', [shares/2, logical/1]).
:- use_module('../../theory/problems', [refuse/1, at/2]).
:- use_module('../../language/terms', [build/3]).
:- use_module('../../theory/theory', [declares/3]).
:- use_module('../../theory/memo', [remembered/4]).
:- use_module(conditions, [condition_goal/4, packed/2]).
:- use_module(modes, [listed_by_prolog/4]).
:- use_module(calls, [called/2, reachable/3]).
:- use_module(notes, [noted/2]).

/** <module> Running Reiter's axioms on a state in place of a situation

Prolog answers `on(N, do(A, S))` by going back through all of S. Here S is a state, which holds the
extension of each stored relation: the list of its true atoms, in the order in which Prolog finds
them. So one step costs the same however many came before.

An extension is found by calling the relation with its arguments open. That is sound only through
goals that are logical: `not A = turnoff(M), on(M, S)` would lose every M. Where such a goal is met,
the extension is `lazy(Key)`, and each call is run as it comes on the situation kept under Key. Its
answers are remembered, so that the cost stays polynomial.

A state is an attributed variable, so that a clause cannot take it apart unnoticed. In the symbolic
state, which is for unfolding, each ground atom holds under a guard.
*/

:- set_prolog_flag(optimise, true).

:- public attr_unify_hook/2, is_stored/4.

% setof/3 and bagof/3 copy a state, and then unify the copies.
attr_unify_hook(Extensions, Other) :-
    (   compound(Other)
    ->  refuse(looks_back)
    ;   get_attr(Other, sitcalc_relations, Same),
        ( Same = on_demand(_, Id, _, _) -> arg(2, Extensions, Id) ; Same =@= Extensions )
    ).

%!  state_of(+FluentExtensionPairs, -State) is det.
%   An extension is a ground list, open(List) or lazy(Key). The pairs may also be `symbolic`.
state_of(Pairs, State) :-
    put_attr(State, sitcalc_relations, Pairs).

%!  state_at(+Theory, +Situation, -State) is det.
%   State finds each extension on demand. Situation is at(InitialSituation) or after(Action, State).
state_at(Theory, Situation, State) :-
    flag(sitcalc_state, Id, Id + 1),
    state_of(on_demand(Theory, Id, Situation, []), State).

%!  general_atom(?Fluent, ?Atom) is det.
%   Fluent holds the extension of the relation of Atom.
general_atom(extension(Name, Arity), Atom) :-
    functor(Atom, Name, Arity).

%!  extension_in(+State, +Fluent, -Extension) is det.
extension_in(State, Fluent, Extension) :-
    get_attr(State, sitcalc_relations, Extensions),
    (   Extensions = [_|_],
        memberchk(Fluent-Listed, Extensions)
    ->  Extension = Listed
    ;   Extensions == symbolic
    ->  Extension = symbolic
    ;   Extensions = on_demand(Theory, _, Situation, Known)
    ->  (   memberchk(Fluent-Found, Known)
        ->  true
        ;   demanded(Situation, Theory, Fluent, Found),
            nb_setarg(4, Extensions, [Fluent-Found|Known])
        ),
        Extension = Found
    ;   existence_error(relation, Fluent)
    ).

demanded(at(Initial), Theory, Fluent, Extension) :-
    extensions_at(Theory, [Fluent], at(Initial), [_-Extension]).
demanded(after(Action, Before), Theory, Fluent, Extension) :-
    remembered(Theory, read_by(Fluent), read_by(Theory, Fluent), Needed),
    maplist(pair_in(Before), Needed, Pairs),
    once(extensions_at(Theory, [Fluent], after(Action, Pairs), [_-Extension])).

read_by(Theory, Fluent, Needed) :-
    general_atom(Fluent, Atom),
    condition_goal(Theory, Atom, _, Goal),
    relations_read(Theory, Goal, Needed).

pair_in(State, Fluent, Fluent-Extension) :- extension_in(State, Fluent, Extension).

is_stored(Theory, Fluent, Atom, State) :-
    (   get_attr(State, sitcalc_relations, [Fluent-First|_])
    ->  Extension = First
    ;   extension_in(State, Fluent, Extension)
    ),
    in_extension(Extension, Theory, Atom).

in_extension([First|Others], _, Atom) :-
    (   ground(Atom)
    ->  memberchk(Atom, [First|Others])
    ;   member(Atom, [First|Others])
    ).
in_extension(open(Atoms), _, Atom) :-
    member(General, Atoms),
    copy_term(General, Atom).
in_extension(lazy(Key), Theory, Atom) :-
    variant_sha1(Key-Atom, Call),
    (   Theory:'$answers'(Call, Atoms)
    ->  true
    ;   (   Theory:'$situation'(Key, Stored)
        ->  restored(Theory, Stored, Situation)
        ;   refuse(lost_situation)
        ),
        noted(Theory, relation(Atom, Situation, Goal, _, Place)),
        at(Place, findall(Atom, Theory:Goal, Found)),
        distinct_atoms(Found, Atoms),
        assertz(Theory:'$answers'(Call, Atoms))
    ),
    member(Atom, Atoms).

restored(_, at(Situation), Situation).
restored(Theory, after(Action, Pairs), Situation) :-
    state_of(Pairs, State),
    noted(Theory, after(Action, State, Situation)).

distinct_atoms(Found, Atoms) :-
    (   ground(Found)
    ->  list_to_set(Found, Atoms)
    ;   findall(Atom, distinct(Atom, member(Atom, Found)), Atoms)
    ).

%!  extensions_at(+Theory, +Fluents, +Situation, -FluentExtensionPairs) is det.
%   Situation is at(InitialSituation) or after(Action, FluentExtensionPairs).
extensions_at(Theory, Fluents, Stored, Pairs) :-
    restored(Theory, Stored, Situation),
    (   Stored = after(_, Before),
        are_ground(Before),
        catch(simply_listed(Fluents, Theory, Situation, Listed), error(_, _), fail)
    ->  Pairs = Listed
    ;   maplist(extension_at(Theory, Stored, Situation), Fluents, Pairs)
    ).

are_ground([]).
are_ground([_-Extension|Pairs]) :-
    is_list(Extension),
    are_ground(Pairs).

simply_listed([], _, _, []).
simply_listed([Fluent|Fluents], Theory, Situation, [Fluent-Atoms|Pairs]) :-
    listed_by_prolog(Theory, Fluent, Situation, Found),
    (   (   Found = [_]
        ;   sort(Found, Sorted),
            length(Found, Count),
            length(Sorted, Count)
        )
    ->  Atoms = Found
    ;   list_to_set(Found, Atoms)
    ),
    simply_listed(Fluents, Theory, Situation, Pairs).

extension_at(Theory, Stored, Situation, Fluent, Fluent-Extension) :-
    general_atom(Fluent, Atom),
    once(noted(Theory, relation(Atom, Situation, Goal, _, Place))),
    (   at(Place, listing_of(Theory, Atom, Goal, Found))
    ->  distinct_atoms(Found, Atoms),
        (   ground(Atoms)
        ->  Extension = Atoms
        ;   Extension = open(Atoms)
        )
    ;   kept(Theory, Stored, Key),
        Extension = lazy(Key)
    ).

kept(Theory, Stored, Key) :-
    variant_sha1(Stored, Key),
    (   Theory:'$situation'(Key, _)
    ->  true
    ;   assertz(Theory:'$situation'(Key, Stored))
    ).

listing_of(Theory, Atom, Goal, Found) :-
    Search = findall(Atom, solve(Goal, search(Theory, Atom, []), 0, [], _), Found),
    catch(call_with_inference_limit(Search, 5 000 000, Result), Exception, give_up(Exception)),
    Result \== inference_limit_exceeded.

give_up(Exception) :-
    \+ memberchk(Exception, [not_unfolded, error(_, _)]),
    throw(Exception).

%!  symbolic_proof(+Theory, +Goal, +State, -Guards) is nondet.
%   Goal holds where all Guards do. Throws `not_unfolded` if these cannot tell the whole story.
symbolic_proof(Theory, Goal, State, Guards) :-
    solve(Goal, search(Theory, [], State), 0, [], Reversed),
    (   ground(Reversed)
    ->  reverse(Reversed, Guards)
    ;   throw(not_unfolded)
    ).

%!  is_unchanged(+Theory, +Atom, +Action) is semidet.
%   For all its arguments, Atom holds after Action just if it held before.
is_unchanged(Theory, Atom, Action) :-
    state_of(symbolic, State),
    noted(Theory, after(Action, State, Situation)),
    noted(Theory, relation(Atom, Situation, Goal, _, _)),
    Search = findall(Atom-Guards, solve(Goal, search(Theory, Atom, State), 0, [], Guards), Proofs),
    catch(call_with_inference_limit(Search, 20 000, _), Exception, give_up(Exception)),
    Proofs =@= [Atom-[fluent(Atom)]].

% The search is search(Theory, Open, Symbolic): a term with the unknowns, and the symbolic state.
% A goal that has none of these runs just as it would otherwise, and is left to Prolog.

solve(Goal, _, _, _, _) :- ( var(Goal) ; Goal == ! ), !, throw(not_unfolded).
solve((A, B), Search, Depth, Guards0, Guards) :-
    !,
    solve(A, Search, Depth, Guards0, Guards1),
    solve(B, Search, Depth, Guards1, Guards).
solve((If -> Then ; Else), Search, Depth, Guards0, Guards) :-
    !,
    (   is_plain(If, Search)
    ->  (   solve(once(If), Search, Depth, [], _)
        ->  solve(Then, Search, Depth, Guards0, Guards)
        ;   solve(Else, Search, Depth, Guards0, Guards)
        )
    ;   solve(If, Search, Depth, [], _)
    ->  throw(not_unfolded)
    ;   solve(Else, Search, Depth, Guards0, Guards)
    ).
solve((A ; B), Search, Depth, Guards0, Guards) :-
    A \= (_ *-> _),
    !,
    (   solve(A, Search, Depth, Guards0, Guards)
    ;   solve(B, Search, Depth, Guards0, Guards)
    ).
solve(A = B, _, _, Guards, Guards) :-
    !,
    A = B.
solve(Goal, Search, _, Guards, Guards) :-
    is_plain(Goal, Search),
    Goal \= (_ -> _),
    Goal \= (_ ; _),
    !,
    arg(1, Search, Theory),
    Theory:Goal.
solve((If -> Then), Search, Depth, Guards0, Guards) :-
    !,
    solve((If -> Then ; fail), Search, Depth, Guards0, Guards).
solve(Goal, Search, Depth, Guards0, Guards) :-
    negation(Goal, Negated),
    !,
    refuted(Negated, Search, Depth, Guards0, Guards).
solve(attvar(S), _, _, Guards, Guards) :-
    !,
    attvar(S).
solve(Goal, search(Theory, Open, _), _, Guards0, Guards) :-
    noted(Theory, relation(Atom, State, Goal, stored, _)),
    attvar(State),
    !,
    general_atom(Fluent, Atom),
    extension_in(State, Fluent, Extension),
    stored(Extension, Theory, Open, Atom, Guards0, Guards).
solve(holds(Condition, S), Search, Depth, Guards0, Guards) :-
    nonvar(Condition),
    !,
    arg(1, Search, Theory),
    condition_goal(Theory, Condition, S, Goal),
    solve(Goal, Search, Depth, Guards0, Guards).
solve(Goal, Search, Depth, Guards0, Guards) :-
    arg(1, Search, Theory),
    (   declares(Theory, predicate, Goal),
        Depth < 200
    ->  Deeper is Depth + 1,
        clause(Theory:Goal, Body),
        solve(Body, Search, Deeper, Guards0, Guards)
    ;   logical(Goal)
    ->  Theory:Goal,
        Guards = Guards0
    ;   throw(not_unfolded)
    ).

is_plain(Goal, search(_, Open, Symbolic)) :-
    \+ shares(Goal, Open-Symbolic).

negation(\+ Goal, Goal).
negation(not(Goal), Goal).
negation(A \= B, A = B).

% A negation with an unknown in it is sure to hold only if no instance at all has a proof.
refuted(Goal, Search, Depth, Guards0, Guards) :-
    arg(2, Search, Open),
    (   shares(Goal, Open)
    ->  (   solve(Goal, Search, Depth, [], _)
        ->  throw(not_unfolded)
        ;   Guards = Guards0
        )
    ;   arg(1, Search, Theory),
        arg(3, Search, State),
        findall(Proof,
                ( symbolic_proof(Theory, Goal, State, Parts), build(and, Parts, Proof) ),
                Proofs),
        build(or, Proofs, Proved),
        build(not, [Proved], Guard),
        Guard \== value(false),
        exclude(==(value(true)), [Guard|Guards0], Guards)
    ).

stored(symbolic, _, Open, Atom, Guards, [fluent(Atom)|Guards]) :-
    !,
    (   ( Atom == Open ; ground(Atom), packed(Atom, Atom) )
    ->  true
    ;   throw(not_unfolded)
    ).
stored(Extension, Theory, Open, Atom, Guards, Guards) :-
    (   Extension = lazy(_),
        shares(Atom, Open)
    ->  throw(not_unfolded)
    ;   in_extension(Extension, Theory, Atom)
    ).

%!  relations_read(+Theory, +Goal, -Fluents) is det.
%   The extensions of all stored relations that Goal may reach.
relations_read(Theory, Goal, Fluents) :-
    findall(Predicate,
            ( called(Goal, Part),
              (   nonvar(Part),
                  \+ noted(Theory, relation(_, _, Part, stored, _)),
                  Part \= holds(_, _),
                  declares(Theory, predicate, Part)
              ->  catch(clause(Theory:Part, Body), sitcalc(_, _), Body = true)
              ;   Body = Part
              ),
              predicate_in(Theory, Body, Predicate)
            ),
            Roots),
    sort(Roots, Distinct),
    remembered(Theory, read_from(Distinct), read_from(Theory, Distinct), Fluents).

read_from(Theory, Roots, Fluents) :-
    reachable(callee(Theory), Roots, Reached),
    findall(Fluent,
            ( noted(Theory, relation(Atom, _, Goal, stored, _)),
              functor(Goal, Name, Arity),
              once(( member(Predicate, [Name/Arity, any]), memberchk(Predicate, Reached) )),
              general_atom(Fluent, Atom)
            ),
            Fluents).

callee(Theory, Name/Arity, Predicate) :-
    functor(Head, Name, Arity),
    clause(Theory:Head, Body),
    predicate_in(Theory, Body, Predicate).

predicate_in(Theory, Body, Predicate) :-
    called(Body, Goal),
    (   ( var(Goal) ; Goal = sitcalc_conditions:holds(_, _, _) )
    ->  Predicate = any
    ;   Goal = holds(Condition, S)
    ->  condition_goal(Theory, Condition, S, Inner),
        predicate_in(Theory, Inner, Predicate)
    ;   callable(Goal),
        declares(Theory, predicate, Goal),
        functor(Goal, Name, Arity),
        Predicate = Name/Arity
    ).
