<?xml version="1.0" encoding="UTF-8"?>
{% let tests = audit.invariants.len() + audit.merged.problems.len() %}
<testsuites name="permitsim audit" tests="{{ tests }}" failures="{{ audit.failing_claims() }}" errors="{{ audit.merged.problems.len() }}">
<testsuite name="invariants" tests="{{ tests }}" failures="{{ audit.failing_claims() }}" errors="{{ audit.merged.problems.len() }}" skipped="0">
<properties>
<property name="source_hash" value="{{ audit.merged.source_hash }}"/>
<property name="semantics" value="{{ self::describe_semantics(audit.merged.semantics.clone()) }}"/>
<property name="command" value="{{ audit.command }}"/>
{% for (layer, extent) in audit.extents %}
<property name="{{ layer }}" value="{{ extent.as_deref().unwrap_or("not run") }}"/>
{% endfor %}
</properties>
{% for claim in audit.invariants %}
<testcase classname="permitsim.invariants" name="{{ claim.name }}">
{% if let Some(first) = claim.violations.first() %}
<failure type="violated" message="{{ first.message }}">
{%- for found in claim.violations %}
{{ found.message }} ({{ found.source }})
{{ found.command.as_deref().unwrap_or_default() }}
{{ found.text.as_deref().unwrap_or_default() }}
{%- endfor -%}
</failure>
{% else if claim.status != Status::Held %}
<failure type="not-exercised" message="No run met its premise: {{ claim.premise }}"/>
{% endif %}
<system-out>{{ claim.claim }} Exercised: {{ claim.exercised }}.</system-out>
</testcase>
{% endfor %}
{% for problem in audit.merged.problems %}
<testcase classname="permitsim.problems" name="problem {{ loop.index }} in {{ problem.source }}">
<error message="{{ problem.message }}">{{ problem.text.as_deref().unwrap_or_default() }}</error>
</testcase>
{% endfor %}
<system-out>{{ audit.verdict }}. {{ audit.caveats().join(" ") }}</system-out>
</testsuite>
</testsuites>
