<?xml version="1.0" encoding="UTF-8"?>
{% let errors = audit.merged.problems.list.len() %}
{% let tests = audit.claims() + errors %}
{% let failures = audit.claims_of_class(Class::Violated) %}
<testsuites name="permitsim audit" tests="{{ tests }}" failures="{{ failures }}" errors="{{ errors }}" time="0">
<testsuite name="invariants" tests="{{ tests }}" failures="{{ failures }}" errors="{{ errors }}" time="0" skipped="{{ audit.claims_of_class(Class::Absent) }}">
<properties>
<property name="source_hash" value="{{ audit.merged.source_hash }}"/>
{% if let Some(semantics) = audit.engines[0].engine.semantics %}<property name="semantics" value="{{ semantics }}"/>{% endif %}
<property name="command" value="{{ audit.command }}"/>
<property name="complete" value="{{ audit.complete }}"/>
{% for (layer, extent) in audit.shown_extents() %}
<property name="{{ layer }}" value="{{ extent.unwrap_or("not run") }}"/>
{% endfor %}
</properties>
{% for report in audit.engines %}
{% let is_ours = loop.first && audit.merged.is_about_ours() %}
{% for claim in report.invariants %}
<testcase classname="{% if is_ours %}permitsim.invariants{% else if report.engine.is_recording %}permitsim.recordings{% else %}permitsim.histories of {{ report.engine }}{% endif %}" name="{{ claim.name }}" time="0">
{% if let Some(first) = claim.violations.first() %}
<failure type="violated" message="{{ first.message }}">
{%- for found in claim.violations %}
{% if let Some(place) = found.in_history %}{{ place }}: {% endif %}{{ found.message }} ({{ found.source }})
{{ found.command.as_deref().unwrap_or_default() }}
{{ found.text.as_deref().unwrap_or_default() }}
{%- endfor -%}
</failure>
{% else if report.fails(claim) %}
<failure type="{{ claim.status }}" message="No run met its premise: {{ claim.premise }}"/>
{% else if !claim.is_plainly_held() %}
<skipped message="{{ claim.label() }}.{% if let Some(how) = claim.held_in_the_model_only() %} {{ how }}{% endif %}"/>
{% endif %}
<system-out>{{ claim.claim }} Exercised: {{ claim.counts.exercised }}. Floor: {{ claim.floor }}.
{%- if let Some(count) = claim.counts.abstained %} Abstained: {{ count }}.{% else %} Abstained: not measured.{% endif %}
{%- if let Some(count) = claim.counts.excused %} Excused: {{ count }}.{% else %} Excused: not measured.{% endif %}
{%- if let Some(what) = claim.engine_account %} It rests on the engine's own account of {{ what }}.{% endif -%}
</system-out>
</testcase>
{% endfor %}
{% endfor %}
{% for problem in audit.merged.problems.list %}
<testcase classname="permitsim.problems" name="problem {{ loop.index }} in {{ problem.source }}" time="0">
<error message="{% if let Some(place) = problem.in_history %}{{ place }}: {% endif %}{{ problem.message }}">{{ problem.text.as_deref().unwrap_or_default() }}</error>
</testcase>
{% endfor %}
<system-out>{{ audit.headline() }}. {{ audit.verdict }}. {{ audit.why_incomplete.join(" ") }} {{ audit.caveats().join(" ") }}
{%- for report in audit.engines %}{% for excuses in report.excuses %} Excused, for {{ report.engine }}: {{ excuses }}.{% endfor %}{% endfor -%}
</system-out>
</testsuite>
</testsuites>
