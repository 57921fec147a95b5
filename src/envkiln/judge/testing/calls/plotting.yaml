# Charts.
matplotlib:
  does: draws a chart with text into PNG and PDF
  script: |
    import matplotlib
    matplotlib.use("Agg")
    import matplotlib.pyplot as plt
    plt.plot([1, 2], label="$x^2$")
    plt.legend()
    plt.savefig("a.pdf")
    plt.savefig("a.png")
    assert plt.imread("a.png").min() < 0.5
seaborn:
  when: seaborn>=0.11
  does: draws a histogram, a line and a heat map of a data frame
  env: {MPLBACKEND: Agg}
  script: |
    import matplotlib.pyplot as plt
    import pandas as pd
    import seaborn
    frame = pd.DataFrame({"x": [1.0, 2, 3, 4], "y": [1.0, 3, 2, 4]})
    figure, axes = plt.subplots(3)
    assert seaborn.histplot(frame, x="x", ax=axes[0]).patches
    assert seaborn.lineplot(data=frame, x="x", y="y", ax=axes[1]).lines
    seaborn.heatmap(frame.corr(), ax=axes[2])
    figure.savefig("a.png")
plotly:
  does: writes a chart as HTML
  script: |
    import plotly.graph_objects as go
    assert "Plotly.newPlot" in go.Figure(go.Scatter(x=[1, 2], y=[3, 4])).to_html()
plotly-express:
  when: plotly
  with: pandas
  does: charts a data frame
  script: |
    import pandas as pd
    import plotly.express as px
    figure = px.scatter(pd.DataFrame({"x": [1, 2], "k": ["a", "b"]}), x="x", y="x", color="k")
    assert len(figure.data) == 2 and figure.to_json()
bokeh:
  does: writes a chart as HTML
  script: |
    from bokeh.embed import file_html
    from bokeh.plotting import figure
    from bokeh.resources import INLINE
    chart = figure()
    chart.line([1, 2], [3, 4])
    assert "GlyphRenderer" in file_html(chart, INLINE, "a")
altair:
  does: validates a chart against its schema
  script: |
    import altair as alt
    chart = alt.Chart(alt.Data(values=[{"x": 1}])).mark_point().encode(x="x:Q")
    assert chart.to_dict()["encoding"]["x"]["type"] == "quantitative"
plotnine:
  does: draws a chart of a data frame
  env: {MPLBACKEND: Agg}
  script: |
    import os
    import pandas as pd
    from plotnine import aes, geom_point, ggplot
    (ggplot(pd.DataFrame({"x": [1, 2]}), aes("x", "x")) + geom_point()).save("a.png", dpi=30, verbose=False)
    assert os.path.getsize("a.png")
holoviews:
  with: bokeh
  does: renders a curve with Bokeh
  script: |
    import holoviews as hv
    hv.extension("bokeh")
    assert hv.render(hv.Curve([1, 3, 2])).renderers
folium:
  does: writes a map as HTML
  script: |
    import folium
    chart = folium.Map([48, 2])
    folium.Marker([48, 2]).add_to(chart)
    assert "L.marker" in chart.get_root().render()
wordcloud:
  does: draws a word cloud
  env: {MPLBACKEND: Agg}
  script: |
    from wordcloud import WordCloud
    assert WordCloud(width=64, height=64).generate("cat cat dog").to_array().any()
graphviz:
  does: lays out a graph with dot
  script: |
    import graphviz
    graph = graphviz.Digraph()
    graph.edge("a", "b")
    assert b"<svg" in graph.pipe(format="svg")
pydot:
  does: parses a graph and lays it out with dot
  script: |
    import pydot
    [graph] = pydot.graph_from_dot_data("digraph { a -> b }")
    assert b"<svg" in graph.create(format="svg")
