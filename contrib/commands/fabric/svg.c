/* Heat maps and plots. */
#include <math.h>

#include "report.h"

/* In pixels. */
enum { HEADER = 64, MARGIN = 24, LETTER = 7, PLOT_WIDTH = 400, PLOT_HEIGHT = 260, KEY_WIDTH = 240 };
enum { MAX_LABELS = 64, MAX_NUMBERED = 12, MAX_LABEL_LETTERS = 28, TICKS = 5 };

static struct draft drawings;
static FILE *svg; /* their stream */
static double total_width, total_height;

static void put_text(const char *text, size_t max_letters)
{
    for (size_t letters = 0; *text; text++) {
        if ((*text & 0xc0) != 0x80 && ++letters > max_letters) {
            fputs("…", svg);
            return;
        }
        if (strchr("<>&\"'", *text))
            fprintf(svg, "&#%d;", *text);
        else
            fputc(*text, svg);
    }
}

static PL_PRINTF(4, 5) void label(double x, double y, const char *attributes, const char *format,
                                  ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(svg, "<text x='%.1f' y='%.1f' %s>", x, y, attributes);
    put_text(text, SIZE_MAX);
    fputs("</text>\n", svg);
}

#define CENTRED "text-anchor='middle'"
#define TO_THE_LEFT "text-anchor='end'"

/* Three digits, and no exponent for the large. */
static void number_label(double x, double y, const char *attributes, double value)
{
    if (fabs(value) >= 999.5)
        label(x, y, attributes, "%.0f", value);
    else
        label(x, y, attributes, "%.3g", fabs(value) < 1e-12 ? 0 : value);
}

static bool begin(double width, double height, const char *subtitle)
{
    if (!options.svg)
        return false;
    open_draft(&drawings);
    svg = drawings.stream;
    fprintf(svg, "<g transform='translate(0 %.0f)'>\n", total_height);
    total_width = fmax(total_width, width);
    total_height += height;
    label(MARGIN, 26, "font-size='16' font-weight='bold'", "plenum-fabric %s: %u ranks, %s conduit",
          options.command->name, job.count, conduit_name);
    label(MARGIN, 44, "fill='#555'", "%s", subtitle);
    return true;
}

static void end(void)
{
    fputs("</g>\n", svg);
}

bool write_drawings(FILE *file)
{
    fprintf(file,
            "<?xml version='1.0' encoding='UTF-8'?>\n"
            "<svg xmlns='http://www.w3.org/2000/svg' width='%.0f' height='%.0f' "
            "viewBox='0 0 %.0f %.0f' font-family='sans-serif' font-size='11'>\n"
            "<rect width='100%%' height='100%%' fill='white'/>\n",
            total_width, total_height, total_width, total_height);
    return copy_draft(&drawings, file) && fputs("</svg>\n", file) >= 0;
}

struct scale {
    double min, max;
    bool logarithmic;
};

static void include(struct scale *scale, double value)
{
    if (isfinite(value) && (value > 0 || !scale->logarithmic)) {
        scale->min = fmin(scale->min, value);
        scale->max = fmax(scale->max, value);
    }
}

/* From 0 to 1. */
static double position(struct scale scale, double value)
{
    if (!(scale.max > scale.min))
        return 0.5;
    if (scale.logarithmic)
        return log(fmax(value, scale.min) / scale.min) / log(scale.max / scale.min);
    return (value - scale.min) / (scale.max - scale.min);
}

/* Heat maps. */

/* Pale is good and dark is bad, in grey too. */
static unsigned heat(double badness)
{
    static const double stops[][3] = {
        {255, 247, 214}, {253, 190, 110}, {226, 88, 62}, {134, 28, 92}, {40, 12, 62}};
    const size_t last = PL_COUNT(stops) - 1;
    double at = fmin(fmax(badness, 0), 0.9999) * last;
    size_t stop = (size_t)at;
    unsigned colour = 0;
    for (size_t i = 0; i < 3; i++)
        colour = colour << 8 | (unsigned)(stops[stop][i] +
                                          (at - floor(at)) * (stops[stop + 1][i] - stops[stop][i]));
    return colour;
}

/* It spans at least a factor of 4 from the best, so that a healthy fabric looks pale and even. */
static struct scale heat_scale(const struct heat_map *map)
{
    struct scale scale = {INFINITY, 0, true};
    for (size_t pair = 0; pair < (size_t)job.count * job.count; pair++)
        include(&scale, map->values[pair]);
    include(&scale, map->low_is_bad ? scale.max / 4 : scale.min * 4);
    return scale;
}

static void draw_cells(const struct heat_map *map, struct scale scale, double side)
{
    fprintf(svg, "<rect width='%g' height='%g' fill='#ddd'/>\n<g shape-rendering='crispEdges'>\n",
            side * job.count, side * job.count);
    for (size_t from = 0; from < job.count; from++) {
        for (size_t to = 0; to < job.count; to++) {
            if (from == to)
                continue;
            double value = map->values[from * job.count + to];
            double x = (double)to * side, y = (double)from * side;
            double badness = map->low_is_bad ? 1 - position(scale, value) : position(scale, value);
            fprintf(svg,
                    "<rect x='%g' y='%g' width='%g' height='%g' fill='#%06x'>"
                    "<title>%u to %u: %.2f</title></rect>\n",
                    x, y, side, side, heat(badness), job.members[from].rank, job.members[to].rank,
                    value);
            if (job.count <= MAX_NUMBERED)
                number_label(x + side / 2, y + side / 2 + 4,
                             badness > 0.5 ? CENTRED " fill='white'" : CENTRED, value);
            double inset = fmin(side / 10, 2);
            if (map->outliers[from * job.count + to])
                fprintf(svg,
                        "<rect x='%g' y='%g' width='%g' height='%g' fill='none' stroke='#00b4ff' "
                        "stroke-width='%g'/>\n",
                        x + inset, y + inset, side - 2 * inset, side - 2 * inset, 2 * inset);
        }
    }
    fputs("</g>\n", svg);
}

static void draw_axis_labels(double side)
{
    gex_Rank_t stride = (job.count + MAX_LABELS - 1) / MAX_LABELS;
    fprintf(svg, "<g font-size='%g'>\n", fmin(11, side * stride - 1));
    for (gex_Rank_t i = 0; i < job.count; i += stride) {
        const struct member *member = &job.members[i];
        double middle = (i + 0.5) * side + 3;
        fprintf(svg, "<text x='-5' y='%g' text-anchor='end'>", middle);
        put_text(member->host_name, MAX_LABEL_LETTERS);
        fprintf(svg, " <tspan font-weight='bold'>%u</tspan></text>\n", member->rank);
        fprintf(svg, "<text transform='rotate(-90)' x='5' y='%g'>", middle);
        fprintf(svg, "<tspan font-weight='bold'>%u</tspan> ", member->rank);
        put_text(member->host_name, MAX_LABEL_LETTERS);
        fputs("</text>\n", svg);
    }
    fputs("</g>\n", svg);
}

static void draw_key(const struct heat_map *map, struct scale scale, double y)
{
    for (int x = 0; x < KEY_WIDTH; x += 4) {
        double at = (double)x / KEY_WIDTH;
        fprintf(svg, "<rect x='%d' y='%g' width='5' height='10' fill='#%06x'/>\n", x, y,
                heat(map->low_is_bad ? 1 - at : at));
    }
    for (int tick = 0; tick < TICKS; tick++) {
        double at = (double)tick / (TICKS - 1);
        number_label(at * KEY_WIDTH, y + 24, CENTRED, scale.min * pow(scale.max / scale.min, at));
    }
}

void draw_heat_maps(const struct heat_map *maps, size_t count)
{
    size_t letters = 0;
    for (gex_Rank_t i = 0; i < job.count; i++)
        letters = PL_MAX(letters, strlen(job.members[i].host_name));
    double labels = (double)(PL_MIN(letters, MAX_LABEL_LETTERS + 1) + 5) * LETTER;
    double side =
        job.count <= MAX_NUMBERED ? fmax(48, (double)KEY_WIDTH / job.count) : 640.0 / job.count;
    double size = side * job.count, panel = labels + size + 2 * MARGIN, top = HEADER + 20 + labels;
    if (!begin((double)count * panel + MARGIN, top + size + 60,
               "Rows send and columns receive. Darker is worse; outliers have a blue frame."))
        return;
    for (size_t i = 0; i < count; i++) {
        struct scale scale = heat_scale(&maps[i]);
        fprintf(svg, "<g transform='translate(%g %g)'>\n", MARGIN + (double)i * panel + labels,
                top);
        label(size / 2, -labels - 8, CENTRED " font-size='14'", "%s", maps[i].title);
        draw_cells(&maps[i], scale, side);
        draw_axis_labels(side);
        draw_key(&maps[i], scale, size + 16);
        fputs("</g>\n", svg);
    }
    end();
}

/* Plots. */

/* Widens the scale to round numbers, and draws a line at each. */
static struct scale draw_y_axis(const struct plot *plot)
{
    struct scale y = {plot->logarithmic ? INFINITY : 0, 0, plot->logarithmic};
    for (const struct series *s = plot->series; s < plot->series + MAX_SERIES && s->name; s++)
        for (size_t row = 0; row < s->table->rows; row++)
            include(&y, cell(s->table, row, s->column));
    if (!(y.max > y.min))
        include(&y, y.max > 0 ? 2 * y.max : 1);

    double step = 1, first, last;
    if (y.logarithmic) {
        first = floor(log10(y.min));
        last = fmax(ceil(log10(y.max)), first + 1);
        y.min = pow(10, first), y.max = pow(10, last);
    } else {
        double rough = (y.max - y.min) / TICKS;
        step = pow(10, floor(log10(rough)));
        step *= rough > 5 * step ? 10 : rough > 2 * step ? 5 : 2;
        first = floor(y.min / step);
        last = ceil(y.max / step);
        y.min = first * step, y.max = last * step;
    }
    for (int tick = (int)first; tick <= (int)last; tick++) {
        double value = y.logarithmic ? pow(10, tick) : tick * step;
        double at = PLOT_HEIGHT * (1 - position(y, value));
        fprintf(svg, "<path d='M0 %.1fh%d' stroke='#ddd'/>\n", at, PLOT_WIDTH);
        number_label(-6, at + 4, TO_THE_LEFT, value);
    }
    return y;
}

/* Ranks are spaced evenly, and sizes by their logarithm. */
static double x_of(const struct table *table, size_t row)
{
    struct scale x = {cell(table, 0, 0), cell(table, table->rows - 1, 0),
                      table->columns[0].decimals != MEMBER};
    return 12 + (PLOT_WIDTH - 24) * position(x, cell(table, row, 0));
}

static void draw_plot(const struct plot *plot)
{
    static const char *const colours[MAX_SERIES] = {"#0072b2", "#d55e00", "#009e73",
                                                    "#cc79a7", "#e69f00", "#000000"};
    struct scale y = draw_y_axis(plot);
    const struct table *first = plot->series[0].table;
    bool by_rank = first->columns[0].decimals == MEMBER;
    label(PLOT_WIDTH / 2.0, -14, CENTRED " font-size='14'", "%s", plot->title);
    label(PLOT_WIDTH / 2.0, PLOT_HEIGHT + 34, CENTRED, "%s", first->columns[0].heading);
    for (size_t row = 0; row < first->rows; row += (first->rows + 7) / 8)
        label(x_of(first, row), PLOT_HEIGHT + 16, CENTRED, "%.0f",
              by_rank ? job.members[(size_t)cell(first, row, 0)].rank : cell(first, row, 0));

    for (int i = 0; i < MAX_SERIES && plot->series[i].name; i++) {
        const struct series *series = &plot->series[i];
        fprintf(svg, "<g fill='%s' stroke='%s'>\n", colours[i], colours[i]);
        for (size_t row = 0; row < series->table->rows; row++) {
            double value = cell(series->table, row, series->column);
            if (!isfinite(value))
                continue;
            double x = x_of(series->table, row), at = PLOT_HEIGHT * (1 - position(y, value));
            fprintf(svg, "<circle cx='%.1f' cy='%.1f' r='3'/>\n", x, at);
            if (!by_rank && row > 0)
                fprintf(
                    svg, "<path d='M%.1f %.1fL%.1f %.1f'/>\n", x, at, x_of(series->table, row - 1),
                    PLOT_HEIGHT * (1 - position(y, cell(series->table, row - 1, series->column))));
        }
        int key_x = i % 2 * PLOT_WIDTH / 2, key_y = PLOT_HEIGHT + 54 + i / 2 * 16;
        fprintf(svg, "<circle cx='%d' cy='%d' r='3'/>\n</g>\n", key_x + 12, key_y - 4);
        label(key_x + 22, key_y, "", "%s", series->name);
    }
}

void draw_plots(const struct plot *plots, size_t count)
{
    enum { LABELS = 56, PANEL = LABELS + PLOT_WIDTH + MARGIN, TOP = HEADER + 28 };
    const struct table *table = plots[0].series[0].table;
    if (!begin((double)count * PANEL + MARGIN, TOP + PLOT_HEIGHT + 100,
               table->columns[0].decimals == MEMBER ? "" : table->title))
        return;
    for (size_t i = 0; i < count; i++) {
        fprintf(svg, "<g transform='translate(%zu %d)'>\n", MARGIN + LABELS + i * PANEL, TOP);
        draw_plot(&plots[i]);
        fputs("</g>\n", svg);
    }
    end();
}
