<?xml version="1.0" encoding="utf-8"?>
{% import "macros.html" as macros %}
<feed xmlns="http://www.w3.org/2005/Atom">
<id>urn:stream-lscd:{{ store_id }}:alerts{{ ":" ~ word | urlencode if word }}</id>
<title>stream-lscd alerts{{ " for " ~ word if word }}</title>
<updated>{{ alerts[0][2] if alerts else default_updated_at }}</updated>
<author><name>stream-lscd</name></author>
<link href="{{ base_url }}"/>
{% for row, events, published_at in alerts %}
<entry>
<id>urn:stream-lscd:{{ store_id }}:score:{{ row.seq }}</id>
<title>{{ row.word }} changed in {{ row.period }}</title>
<updated>{{ published_at }}</updated>
<link href="{{ base_url }}{{ get_word_url(row.word) }}"/>
<content type="html">{% filter forceescape %}
<p>Change {{ row.change | format_number }}. {{ macros.render_replacement_shifts(row) }}</p>
{% for event in events %}
<p>{{ macros.render_event_summary(event) }}</p>
{% for quotation in event.quotations %}{{ macros.render_quotation(quotation) }}{% endfor %}
{% endfor %}
{% endfilter %}</content>
</entry>
{% endfor %}
</feed>
