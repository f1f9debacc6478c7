:- module(sitcalc_serve,
          [ serve/2,                    % +RequestText, -ReplyText
            serve_alone/2,              % +RequestText, -ReplyText
            prepare_thread/0,
            serve_lines/0,
            interrupt/0
          ]).
:- use_module(library(apply), [maplist/3]).
:- use_module(library(lists), [member/2]).
:- use_module('../regress/actions', [action_form/3, declared/3]).
:- use_module('../language/match', [subterm/3]).
:- use_module('../check/check', [check_theory/6]).
:- use_module('../golog/dialects', []).
:- use_module('../language/expand', [expand/4]).
:- use_module('../regress/initial', [initial_fluents/3, initial_axiom/3, parameter/3]).
:- use_module('../load/load', [load_sources/5]).
:- use_module('../load/reader', [with_includes/4]).
:- use_module('../language/fluents', [fluent_instances/3]).
:- use_module('../language/match', [is_open/1]).
:- use_module('../theory/problems', [is_interrupt/1, placed/3]).
:- use_module('../regress/rules', [rule/3, successor/4]).
:- use_module('../language/symbols', [query/5]).
:- use_module('../theory/names', [theory_names/2]).
:- use_module('../theory/syntax', [text_term/4, term_text/2]).
:- use_module('../language/terms', [forget_parts/0]).
:- use_module('../theory/theory', [new_theory/1, free_theory/1, axiom/4, axiom/5, declared_name/4]).
:- use_module('../theory/memo', [remembered/4]).
:- use_module(wire,
              [ term_tokens/2, parts_data/1, axiom_data/2, effect_data/2, place_data/2,
                value_token/2, problem_data/2, data_text/2
              ]).
:- autoload('../golog/requests', [golog_request/4]).
:- autoload('../regress/repertoire', [repertoire/3]).
:- autoload(rewards, [deciding_data/4]).
:- autoload(regression, [regression_data/5]).

/** <module> The one entry for Python

A request is the text of a term whose arguments are strings, integers and lists. The reply is
["ok", Parts, Data] or ["error", Problem]; wire.pl has the details.

Hook: request(+Name, +Theory, +Arguments, -Data) answers `Axioms.ask(name, *arguments)`.
Hook: call_hook(+Theory, +Text, -Value) runs a `call` term that a dialect has made.
*/

:- multifile request/4, call_hook/3.

%!  serve(+RequestText, -ReplyText) is det.
%   Bodies compute with rationals, so that `X is 1 / 3` is as exact as the rest of the language.
%   An interrupt passes through, and so does a limit, which the caller may have set.
serve(Request, Reply) :-
    current_prolog_flag(prefer_rationals, Before),
    setup_call_cleanup(set_prolog_flag(prefer_rationals, true),
                       leaving_no_limit(reply(Request, Reply)),
                       ( forget_parts, set_prolog_flag(prefer_rationals, Before) )).

:- meta_predicate leaving_no_limit(0).

% An interrupt at the edge of a call_with_inference_limit/3 leaves its limit set, which would strike
% some later request. An outer one, which is never reached, takes it away.
leaving_no_limit(Goal) :-
    call_with_inference_limit(once(Goal), 0x1000000000000000, _).

%!  serve_alone(+RequestText, -ReplyText) is det.
%   As serve/2, where nothing but the theory can have set a limit.
serve_alone(Request, Reply) :-
    catch(serve(Request, Reply), Exception, true),
    (   var(Exception)
    ->  true
    ;   thrown_data(Exception, Failure),
        data_text(Failure, Reply)
    ).

reply(Text, Reply) :-
    catch(( b_setval(sitcalc_serving, true),
            term_string(Request, Text, [module(system), double_quotes(string)]),
            (   answer(Request, Data)
            ->  true
            ;   throw(error(determinism_error(answer/2, det, fail, property_declaration), _))
            ),
            parts_data(Parts),
            data_text(["ok", Parts, Data], Reply),
            b_setval(sitcalc_serving, false)
          ),
          Exception,
          ( failure_data(Exception, Failure), data_text(Failure, Reply) )).

failure_data(Exception, Failure) :-
    (   placed(Exception, query, Placed)
    ->  Failure = ["error", Data],
        problem_data(Placed, Data)
    ;   ( is_interrupt(Exception) ; Exception == time_limit_exceeded )
    ->  throw(Exception)
    ;   thrown_data(Exception, Failure)
    ).

thrown_data(Exception, ["error", Data]) :-
    problem_data(sitcalc(theory, thrown(Exception)), Data).

%!  interrupt is det.
%   Stop the request in progress, if any.
interrupt :-
    (   nb_current(sitcalc_serving, true)
    ->  abort
    ;   true
    ).

%!  prepare_thread is det.
%   What a theory prints goes to standard error, since standard output carries the answers.
prepare_thread :-
    set_stream(user_error, alias(user_output)),
    set_output(user_error),
    set_prolog_flag(debug_on_error, false).

%!  serve_lines is det.
%   Answer the requests on standard input, one a line. A theory finds that input empty.
serve_lines :-
    stream_property(Requests, alias(user_input)),
    stream_property(Replies, alias(user_output)),
    set_stream(Requests, encoding(utf8)),
    set_stream(Replies, encoding(utf8)),
    prompt(_, ''),
    open_string("", Nothing),
    set_stream(Nothing, alias(user_input)),
    set_input(Nothing),
    prepare_thread,
    repeat,
    read_string(Requests, "\n", "", End, Request),
    (   End == -1
    ->  !
    ;   serve_alone(Request, Reply),
        format(Replies, "~s~n", [Reply]),
        flush_output(Replies),
        fail
    ).

answer(load(Texts, Carried, Effort, Unused), [Includes|Data]) :-
    forall(member(Name, Unused), ( atom_string(Old, Name), free_theory(Old) )),
    findall(source(Path, Text), member([Path, Text], Texts), Sources),
    new_theory(Theory),
    Load = with_includes(Sources, Carried, loaded(Theory, Sources, Effort, Data), Includes),
    setup_call_catcher_cleanup(true, Load, Catcher,
                               ( Catcher == exit -> true ; free_theory(Theory) )).
answer(ask(Name, TheoryName, Arguments), Data) :-
    atom_string(Request, Name),
    atom_string(Theory, TheoryName),
    request(Request, Theory, Arguments, Data).

loaded(Theory, Sources, Effort, [Name, FaultData, WarningData, Summary]) :-
    atom_string(Theory, Name),
    load_sources(Theory, Sources, Effort, Clauses, Unloaded),
    check_theory(Theory, Clauses, Unloaded, Effort, Faults, Warnings),
    maplist(problem_data, Faults, FaultData),
    maplist(problem_data, Warnings, WarningData),
    forget_parts,
    (   Faults == [],
        Effort == "quick"
    ->  summary(Theory, Summary)
    ;   Summary = []
    ).

summary(Theory, [Parameters, Weights, Constraints, HasDomains, HasOneWorld]) :-
    (   declared_name(Theory, option, one_world, 0)
    ->  HasOneWorld = 1
    ;   HasOneWorld = 0
    ),
    findall([Name, Sign], ( parameter(Theory, P, S), maplist(term_text, [P, S], [Name, Sign]) ),
            Parameters),
    maplist(initial_data(Theory), [weight, constraint], [Weights, Constraints]),
    (   axiom(Theory, fluent(_, Domain), _, _),
        Domain \== '$any'
    ->  HasDomains = 1
    ;   HasDomains = 0
    ).

initial_data(Theory, Name, Data) :-
    findall(Datum, ( initial_axiom(Theory, Name, Axiom), axiom_data(Axiom, Datum) ), Data).

request(expressions, Theory, [Queries, Symbols], Data) :-
    maplist(query_tokens(Theory, Symbols), Queries, Data).
request(fluents, Theory, [Names], Data) :-
    maplist(named(Theory), Names, Fluents),
    initial_fluents(Theory, Fluents, Descriptions),
    maplist(fluent_data, Descriptions, Data).
request(fluent_names, Theory, [], Data) :-
    (   fluent_instances(Theory, _, Fluents)
    ->  findall(Name, ( member(F, Fluents), F \== '$history', term_text(F, Name) ), Names),
        Data = [Names]
    ;   Data = []
    ).
request(names, Theory, [], Texts) :-
    theory_names(Theory, Names),
    findall(Text, ( member(Name, Names), format(string(Text), "~q", [Name]) ), Texts).
request(rules, Theory, [Forms], Data) :-
    findall(Datum, ( member(Form, Forms), attempt(rule_data(Theory, Form), Datum) ), Data).
request(successors, Theory, [Form, Names], Data) :-
    remembered(Theory, action(Form), ruled_action(Theory, Form), Action),
    findall([Name|Effect],
            ( member(Name, Names),
              named(Theory, Name, F),
              successor(Theory, Action, F, Axiom),
              axiom_data(Axiom, Effect)
            ),
            Data).
request(undeclared, Theory, [Texts], Data) :-
    findall([Text, Problem],
            ( member(Text, Texts), attempt(declared_data(Theory, Text), ["error", Problem]) ),
            Data).
request(call, Theory, [Text], Token) :-
    (   call_hook(Theory, Text, Value)
    ->  true
    ;   text_term(Theory, Text, Goal, _),
        expand(scope(Theory, query, 0), value, Goal, Term),
        (   Term = value(Value)
        ->  true
        ;   throw(sitcalc(theory, not_constant(Goal)))
        )
    ),
    value_token(Value, Token).
request(Name, Theory, Arguments, Data) :-
    memberchk(Name, [program, moves, run, project, survey]),
    golog_request(Name, Theory, Arguments, Data).
request(deciding, Theory, [Subject|Arguments], Data) :-
    deciding_data(Subject, Theory, Arguments, Data).
request(repertoire, Theory, [Pattern], Data) :-
    repertoire(Theory, Pattern, Data).
request(regress, Theory, [Text, Actions, Each], Data) :-
    regression_data(Theory, Text, Actions, Each, Data).

query_tokens(Theory, Symbols, [Text, KindName], Tokens) :-
    atom_string(Kind, KindName),
    query(Theory, Text, Kind, Symbols, Term),
    term_tokens(Term, Tokens).

ruled_action(Theory, Form, Action) :-
    text_term(Theory, Form, Written, _),
    rule(Theory, Written, rule(Action, _, _, _, _, _, _)).

% A name spells a fraction as a quotient, which has to be folded again.
named(Theory, Name, F) :-
    text_term(Theory, Name, Written, _),
    (   sub_string(Name, _, _, _, /)
    ->  expand(scope(Theory, query, 0), value, Written, fluent(F))
    ;   F = Written
    ).

:- meta_predicate attempt(1, -).

attempt(Goal, Data) :-
    catch(once(call(Goal, Found)), Exception, true),
    (   var(Exception)
    ->  Data = Found
    ;   Exception = inspected(Slots)
    ->  Data = ["inspected", Slots]
    ;   failure_data(Exception, Data)
    ).

declared_data(Theory, Text, []) :-
    text_term(Theory, Text, Written, _),
    action_form(Theory, Written, Action),
    declared(Theory, Action, _).

rule_data(Theory, Form, ["rule", Drawn, Possible, Weight, Changes, Symbols, Complete, Always]) :-
    text_term(Theory, Form, Written, _),
    rule(Theory, Written, Rule),
    Rule = rule(Action, Declared, Outcomes, Precondition, Likelihood, Effects, Extent),
    maplist(outcome_data, Outcomes, Drawn),
    axiom_data(Precondition, Possible),
    axiom_data(Likelihood, Weight),
    maplist(effect_data, Effects, Changes),
    findall(Text, ( action_symbol(Action, Symbol), term_text(Symbol, Text) ), Symbols),
    flag_data(Extent, complete, Complete),
    flag_data(Declared, always, Always).

action_symbol(Action, Symbol) :-
    subterm(Action, [_|_], Symbol),
    callable(Symbol),
    Symbol \= [_|_],
    \+ is_open(Symbol).

flag_data(Same, Same, 1) :- !.
flag_data(_, _, 0).

outcome_data(outcome(Value, Axiom), [Tokens, Distribution, Hidden]) :-
    term_tokens(Value, Tokens),
    axiom_data(Axiom, Distribution),
    functor(Value, Kind, _),
    flag_data(Kind, hidden, Hidden).

fluent_data(fluent(F, Domain, Start, Place), [Name, Members, Initial, Where]) :-
    term_text(F, Name),
    domain_data(Domain, Members),
    axiom_data(Start, Initial),
    place_data(Place, Where).

domain_data(range(Low, High), ["range", Low, High]) :- !.
domain_data(values(Values), ["values"|Tokens]) :- !, maplist(value_token, Values, Tokens).
domain_data(Name, [Text]) :- atom_string(Name, Text).
