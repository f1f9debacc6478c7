:- module(sitcalc_golog,
          [ program_data/3,             % +Theory, +Text, -Data
            moves_data/5                % +Theory, +Program, +Answers, +Count, -Data
          ]).
:- use_module(library(lists), [reverse/2]).
:- use_module(actions, [chosen/3, may_be_done/2, action_text/2]).
:- use_module(syntax, [bound/4, stored_text/2, stored_term/2]).
:- use_module(conditions, [surely/2, decided/3]).
:- use_module('../theory/problems', [refuse/1, at/2]).
:- use_module('../theory/syntax', [text_term/4, spelt/2]).
:- use_module('../theory/theory', [declares/3]).
:- use_module('../bridge/wire', [problem_data/2]).
:- use_module('dialects/notes', [noted/2]).
:- use_module('dialects/words', []).
:- autoload('dialects/conditions', [among/3]).

/** <module> The next moves of a Golog program

This is the transition semantics of De Giacomo, Lesperance and Levesque (2000), with Trans and Final
as one relation, so that Reiter's order of solutions can be kept. A move is `done`, or
next(Label, Rest), where Label is `test`, do(Action), or searched(Label, Inner) if the move is worth
making only where the program Inner can be finished after it.

Python searches, and knows the state. Whatever a move depends on is asked of it; see conditions.pl.
A context is context(Theory, Answers).
*/

%!  program_data(+Theory, +Text, -Data) is det.
%   Data is the program as moves_data/5 takes it.
program_data(Theory, Text, Data) :-
    (   current_op(960, xfy, Theory:(#))
    ->  Module = Theory
    ;   Module = sitcalc_golog_operators
    ),
    text_term(Module, Text, Program, _),
    stored_text(Program, Data).

%!  moves_data(+Theory, +Program, +Answers, +Count, -Data) is det.
%   Data has up to Count moves in order, and then why there are no more: ["end"], ["more"],
%   ["ask"|Question] or ["error", Problem]. A move is [] or [Action, Rest, Inner], with "" for none.
moves_data(Theory, Text, Answers, Count, [Moves, Reason]) :-
    stored_term(Text, Program),
    Found = found([]),
    Search = ( move(Program, context(Theory, Answers), Move), is_last(Move, Found, Count) ),
    (   catch(call_with_inference_limit(at(query, Search), 3 000 000, Result), Exception, true)
    ->  reason(Exception, Result, Reason)
    ;   Reason = ["end"]
    ),
    arg(1, Found, Reversed),
    reverse(Reversed, Moves).

% In IndiGolog a program that may stop does so first.
move(Program, Context, Move) :-
    (   is_indigolog(Context)
    ->  ( Move = done, once(step(Program, Context, done)) ; Move = next(_, _) )
    ;   true
    ),
    (   Move == done
    ->  true
    ;   step(Program, Context, Move)
    ).

is_indigolog(context(Theory, _)) :- noted(Theory, dialect(indigolog)).

is_last(Move, Found, Count) :-
    move_data(Move, Data),
    arg(1, Found, Earlier),
    \+ memberchk(Data, Earlier),
    nb_setarg(1, Found, [Data|Earlier]),
    length([Data|Earlier], Count).

move_data(done, []).
move_data(next(Label, Rest), [Action, RestText, Inner]) :-
    label_data(Label, Action, Inner),
    stored_text(Rest, RestText).

label_data(test, "", "").
label_data(do(Action), Text, "") :- action_text(Action, Text).
label_data(searched(Label, Program), Action, Text) :-
    label_data(Label, Action, _),
    stored_text(Program, Text).

reason(Exception, Result, Reason) :-
    (   Result == inference_limit_exceeded
    ->  reason(sitcalc(query, no_step), _, Reason)
    ;   var(Exception)
    ->  Reason = ["more"]
    ;   Exception = ask(Question)
    ->  Reason = ["ask"|Question]
    ;   Exception = sitcalc(_, _)
    ->  problem_data(Exception, Problem),
        Reason = ["error", Problem]
    ;   throw(Exception)
    ).

%!  step(?Program, +Context, ?Move) is nondet.
step(Program, Context, Move) :-
    Context = context(Theory, _),
    (   var(Program)
    ->  primitive(Program, Context, Move)
    ;   \+ is_list(Program),
        is_own(Theory, Program)
    ->  (   declares(Theory, predicate, proc(_, _)),
            Theory:proc(Program, Body),
            step(Body, Context, Move)
        ;   declares(Theory, action, Program),
            primitive(Program, Context, Move)
        )
    ;   synonym(Program, Same)
    ->  step(Same, Context, Move)
    ;   is_construct(Program)
    ->  construct(Program, Context, Move)
    ;   refuse(not_program(Program, Theory))
    ).

is_own(Theory, Program) :-
    callable(Program),
    functor(Program, Name, Arity),
    functor(General, Name, Arity),
    (   declares(Theory, action, Program)
    ;   declares(Theory, predicate, proc(_, _)),
        clause(Theory:proc(General, _), _)
    ),
    !.

primitive(Written, Context, next(do(Action), [])) :-
    chosen(Context, Written, Exact),
    Context = context(Theory, _),
    (   noted(Theory, dialect(_))
    ->  Action = Exact
    ;   spelt(Exact, Action)
    ).

synonym(nil, []).
synonym(no_op, []).
synonym(A : B, [A, B]).
synonym((A, B), [A, B]).
synonym(#(A, B), ndet(A, B)).
synonym(A / B, ndet(A, B)).
synonym(A // B, conc(A, B)).
synonym(A >> B, pconc(A, B)).
synonym(fail, ?(false)).
synonym(if(Condition, Then), if(Condition, Then, [])).
synonym(search(Program, _), search(Program)).
synonym(pi(Both, Program), pi(Name, Domain, Program)) :- nonvar(Both), Both = (Name, Domain).
synonym(interrupt(Trigger, Body), interrupt([], Trigger, Body)).

is_construct(Program) :-
    functor(Program, Name, Arity),
    memberchk(Name/Arity,
              [ []/0, '[|]'/2, (?)/1, ndet/2, pi/2, pi/3, star/1, if/3, while/2, conc/2, pconc/2,
                iconc/1, search/1, interrupt/3, prioritized_interrupts/1, until_blocked/1
              ]).

construct([], _, done).
construct([First|Others], Context, Move) :-
    (   is_indigolog(Context)
    ->  ( Early = next(_, _), Move = next(_, _) ; Early = done )
    ;   Move == done
    ->  Early = done
    ;   true
    ),
    step(First, Context, Early),
    followed_by(Early, Others, Context, Move).
construct(?(Condition), Context, next(test, [])) :-
    surely(Context, Condition).
construct(ndet(A, B), Context, Move) :-
    ( step(A, Context, Move) ; step(B, Context, Move) ).
construct(pi(Names, Program), Context, Move) :-
    bound(Names, Program, _, Instance),
    step(Instance, Context, Move).
construct(pi(Name, Domain, Program), Context, Move) :-
    Context = context(Theory, _),
    bound(Name, Program, [Value], Instance),
    among(Theory, Value, Domain),
    step(Instance, Context, Move).
construct(star(_), _, done).
construct(star(Body), Context, next(Label, Rest)) :-
    step(Body, Context, next(Label, Inner)),
    sequence(Inner, [star(Body)], Rest).
construct(if(Condition, Then, Else), Context, Move) :-
    decided(Context, Condition, Truth),
    (   Truth == true
    ->  step(Then, Context, Move)
    ;   step(Else, Context, Move)
    ).
construct(while(Condition, Body), Context, Move) :-
    decided(Context, Condition, Truth),
    (   Truth == false
    ->  Move = done
    ;   is_indigolog(Context),
        Move == done
    ->  step(Body, Context, done)
    ;   Move = next(Label, Rest),
        step(Body, Context, Early),
        (   Early = next(Label, Inner)
        ->  sequence(Inner, [while(Condition, Body)], Rest)
        ;   \+ is_indigolog(Context),
            Label-Rest = test-while(Condition, Body)
        )
    ).
construct(conc(A, B), Context, Move) :-
    (   both_done(A, B, Context, Move)
    ;   Move = next(Label, conc(Rest, B)),
        step(A, Context, next(Label, Rest))
    ;   Move = next(Label, conc(A, Rest)),
        step(B, Context, next(Label, Rest))
    ).
construct(pconc(A, B), Context, Move) :-
    (   both_done(A, B, Context, Move)
    ;   Move = next(Label, Both),
        (   possible_step(A, Context, Label, Rest)
        ->  Both = pconc(Rest, B)
        ;   step(B, Context, next(Label, Rest)),
            Both = pconc(A, Rest)
        )
    ).
construct(iconc(_), _, done).
construct(iconc(Body), Context, next(Label, conc(Rest, iconc(Body)))) :-
    step(Body, Context, next(Label, Rest)).
construct(search(Program), Context, done) :-
    step(Program, Context, done).
construct(search(Program), Context, next(searched(Label, Rest), search(Rest))) :-
    step(Program, Context, next(Label, Rest)).
construct(interrupt(Names, Trigger, Body), Context, next(Label, Rest)) :-
    step(pi(Names, if(Trigger, Body, ?(false))), Context, next(Label, Inner)),
    sequence(Inner, [interrupt(Names, Trigger, Body)], Rest).
construct(prioritized_interrupts(Interrupts), Context, Move) :-
    by_priority(Interrupts, All),
    (   is_indigolog(Context)
    ->  step([start_interrupts, until_blocked(All), stop_interrupts], Context, Move)
    ;   step(until_blocked(All), Context, Move)
    ).
construct(until_blocked(Program), Context, Move) :-
    (   possible_step(Program, Context, Label, Rest)
    ->  Move = next(Label, until_blocked(Rest))
    ;   Move = done
    ).

followed_by(done, Others, Context, Move) :-
    step(Others, Context, Move).
followed_by(next(Label, Inner), Others, _, next(Label, Rest)) :-
    sequence(Inner, Others, Rest).

% A loop or a last call must leave no trace, or the program would grow with its run.
sequence(First, Others, Rest) :-
    (   First == []
    ->  Rest = Others
    ;   Others == []
    ->  Rest = First
    ;   Rest = [First|Others]
    ).

both_done(A, B, Context, done) :-
    step(A, Context, done),
    step(B, Context, done).

% Elsewhere Python finds out whether an action is possible, by doing it.
possible_step(Program, Context, Label, Rest) :-
    step(Program, Context, next(Label, Rest)),
    is_possible(Label, Context).

is_possible(test, _).
is_possible(do(Action), Context) :- may_be_done(Context, Action).
is_possible(searched(Label, _), Context) :- is_possible(Label, Context).

by_priority([], ?(false)).
by_priority([First|Others], pconc(First, Later)) :-
    by_priority(Others, Later).
